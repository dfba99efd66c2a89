package column

import (
	"errors"
	"regexp"
	"strings"

	"millrace/connectors/format"
)

// errBase64Decimal is a setup fault, which stops loading. If such values were only bad records, loading would go on,
// and the few whose base64 happens to look like a number, such as 0e12, would be stored as that number.
var errBase64Decimal = errors.New("its value looks like base64, " +
	"which is how Debezium and Kafka Connect write a decimal unless told otherwise, " +
	"and which cannot be read without its schema; set decimal.handling.mode=string in Debezium, or " +
	"decimal.format=NUMERIC or schemas.enable=true in the source's converter, and take a new snapshot")

var (
	base64Text = regexp.MustCompile(`^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)$`)
	// plainDecimal matches the output of decimal.handling.mode=string that is also valid base64.
	plainDecimal = regexp.MustCompile(`^([1-9]\d*|Infinity)$`)
)

func isBase64(s string) bool {
	return len(s)%4 == 0 && !strings.Contains(s, ".") && base64Text.MatchString(s)
}

func isPlainDecimal(s string) bool { return plainDecimal.MatchString(s) }

// rejectNumber returns the error for a value that is not a number.
func (opts *typeOptions) rejectNumber(b *buffer, v *format.Value) error {
	// Debezium sends a decimal of variable scale as an object with a value and a scale.
	inner := v.Field("value")
	if inner != nil && v.Field("scale") != nil && inner.Kind == format.Text && isBase64(inner.S) {
		return errBase64Decimal
	}
	// Only its padding distinguishes base64 from a word such as "none".
	padded := v.Kind == format.Text && strings.HasSuffix(v.S, "=")
	if padded && isBase64(v.S) && (opts.Debezium || b.typ.family == decimalFamily) {
		return errBase64Decimal
	}
	return b.reject(v, notNumber)
}
