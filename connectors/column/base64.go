package column

import (
	"errors"
	"regexp"
	"strings"

	"millrace/connectors/format"
)

// errBase64Decimal is a fault of the setup. If such values became dead letters, the few whose base64
// happens to spell a number, such as 0e12, would load as that number.
var errBase64Decimal = errors.New("its value looks like base64, which is how Debezium and Kafka Connect write a decimal unless told " +
	"otherwise, and which cannot be read without its schema; set decimal.handling.mode=string in Debezium, or " +
	"decimal.format=NUMERIC or schemas.enable=true in the source's converter, and take a new snapshot")

var (
	base64Text = regexp.MustCompile(`^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)$`)
	// plainDecimal is what decimal.handling.mode=string can give that is base64 too.
	plainDecimal = regexp.MustCompile(`^([1-9]\d*|Infinity)$`)
)

func isBase64(s string) bool {
	return len(s)%4 == 0 && !strings.Contains(s, ".") && base64Text.MatchString(s)
}

func isPlainDecimal(s string) bool { return plainDecimal.MatchString(s) }

// refuseNumber explains why v is no number.
func (r *reading) refuseNumber(b *buffer, v *format.Value) error {
	// A decimal whose scale varies comes as an object.
	if inner := v.Field("value"); inner != nil && v.Field("scale") != nil && inner.Kind == format.Text && isBase64(inner.S) {
		return errBase64Decimal
	}
	// Only padding tells base64 from a word such as "none".
	if v.Kind == format.Text && strings.HasSuffix(v.S, "=") && isBase64(v.S) && (r.Debezium || b.kind.family == decimalFamily) {
		return errBase64Decimal
	}
	return b.refuse(v, notNumber)
}
