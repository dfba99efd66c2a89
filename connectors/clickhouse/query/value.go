package query

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/format"
)

// Value is a parameter's value in the form that the server reads.
type Value struct{ escaped string }

// escape protects the text of a scalar, which the server reads as a cell of TabSeparated.
var escape = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace

// Value checks a caller's text. Nil stands for NULL.
func (p Parameter) Value(text *string) (Value, error) {
	var escaped string
	var ok bool
	switch {
	case text == nil:
		escaped = `\N`
		ok = p.isNullable
	case p.isArray:
		escaped, ok = p.normalizeArray(*text)
	default:
		escaped, ok = p.normalizeScalar(*text)
		escaped = escape(escaped)
	}
	if !ok {
		return Value{}, p.TypeError()
	}
	return Value{escaped}, nil
}

var (
	// plainNumber captures the minus sign, the digits without leading zeros, and the fraction without trailing zeros.
	plainNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)(?:\.(\d*?)0*)?$`)
	unixSeconds = regexp.MustCompile(`^\d{9,10}(\.\d+)?$`)
)

// normalizeScalar returns a scalar in a form that the server reads as the same value, or else false.
func (p Parameter) normalizeScalar(text string) (string, bool) {
	if p.family != familyString && p.family != familyEnum {
		text = strings.TrimSpace(text)
		if text == "" {
			return "", false
		}
	}
	if p.scalar.NewRows().Put(0, &format.Value{Kind: format.Text, S: text}) != nil {
		return "", false
	}
	switch p.family {
	case familyInt, familyDecimal:
		m := plainNumber.FindStringSubmatch(text)
		if m == nil {
			return "", false
		}
		sign, whole, fraction := m[1], m[2], m[3]
		return strings.TrimSuffix(sign+whole+"."+fraction, "."), len(fraction) <= p.scale
	case familyDate:
		_, err := time.Parse(time.DateOnly, text)
		return text, err == nil
	case familyDateTime:
		return p.normalizeTime(text)
	}
	return text, true
}

// normalizeTime turns a time with a zone offset, which the server does not accept, into Unix seconds. A time without
// one stays a local time, in the zone of the type or of the server.
func (p Parameter) normalizeTime(text string) (string, bool) {
	if unixSeconds.MatchString(text) {
		return text, true
	}
	fraction := func(t time.Time) string {
		if strings.Contains(p.Type, "DateTime64") {
			return t.Format(".000000000")
		}
		return ""
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05"} {
		if t, err := time.Parse(time.DateOnly+clock, text); err == nil {
			return t.Format(time.DateTime) + fraction(t), true
		}
		if t, err := time.Parse(time.DateOnly+clock+"Z07:00", text); err == nil && t.Unix() >= 0 {
			return fmt.Sprintf("%010d", t.Unix()) + fraction(t), true
		}
	}
	return "", false
}

// normalizeArray reads an array in JSON or in SQL, and writes it again from its checked elements.
func (p Parameter) normalizeArray(text string) (string, bool) {
	elements, ok := splitArray(strings.TrimSpace(text))
	if !ok {
		return "", false
	}
	needsQuotes := !slices.Contains([]family{familyInt, familyFloat, familyDecimal, familyBool}, p.family)
	for i, element := range elements {
		element, ok := p.normalizeScalar(element)
		if !ok {
			return "", false
		}
		if needsQuotes {
			element = sqltext.Literal(element)
		}
		elements[i] = element
	}
	return "[" + strings.Join(elements, ",") + "]", true
}

var (
	// sqlString matches text in single quotes, in which only the quote and the backslash are escaped.
	sqlString      = regexp.MustCompile(`'(?:[^'\\]|\\['\\])*'`)
	sqlStringArray = regexp.MustCompile(`^\[\s*` + sqlString.String() + `\s*(?:,\s*` + sqlString.String() + `\s*)*\]$`)
)

// splitArray returns the elements of an SQL array of strings, or of a JSON array of strings, numbers and booleans.
func splitArray(text string) (elements []string, ok bool) {
	if sqlStringArray.MatchString(text) {
		for _, quoted := range sqlString.FindAllString(text, -1) {
			element, _ := sqltext.Unquote(quoted)
			elements = append(elements, element)
		}
		return elements, true
	}
	var raws []json.RawMessage
	if json.Unmarshal([]byte(text), &raws) != nil || raws == nil {
		return nil, false
	}
	for _, raw := range raws {
		element := string(raw)
		switch raw[0] {
		case 'n', '[', '{': // These start null, an array and an object.
			return nil, false
		case '"':
			if json.Unmarshal(raw, &element) != nil {
				return nil, false
			}
		}
		elements = append(elements, element)
	}
	return elements, true
}
