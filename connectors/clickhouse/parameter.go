package clickhouse

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/format"
)

// Parameter is a {name:Type} of a Statement. The server reads 300 as the UInt8 44 and February 31
// as a day in March, so values are checked here, by the column writers.
type Parameter struct {
	Name, Type string
	// Example is a value of the type.
	Example string

	array, nullable bool
	// scalar is the type without Array, Nullable and LowCardinality, and family its name.
	scalar *column.Schema
	family string
	// scale is the digits that a Decimal has after its point.
	scale int
}

// Value is a parameter's value as the server reads it.
type Value struct{ escaped string }

var (
	wrapper     = regexp.MustCompile(`(?s)^(Array|Nullable|LowCardinality)\s*\(\s*(.*?)\s*\)$`)
	familyName  = regexp.MustCompile(`^(?:U?(Int)\d+|(Float)\d+|(Enum)\d+|(Date)(?:32)?|(DateTime)(?:64)?|(?:Fixed)?(String)|(Decimal|Bool|UUID|IPv4|IPv6))(?:\(|$)`)
	plainNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)(?:\.(\d*?)0*)?$`)
	epoch       = regexp.MustCompile(`^\d{9,10}(\.\d+)?$`)

	// escape undoes beforehand what the server does to text, which it reads as a cell of TabSeparated.
	escape = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace

	examples = map[string]string{
		"Int": "1", "Float": "1.5", "Decimal": "0", "Bool": "true", "String": "a", "Date": "2026-01-31",
		"DateTime": "2026-01-31T12:00:00Z", "UUID": "123e4567-e89b-12d3-a456-426614174000", "IPv4": "192.0.2.1", "IPv6": "2001:db8::1",
	}
)

func newParameter(name, typ string) (Parameter, error) {
	p, scalar := Parameter{Name: name, Type: typ}, typ
	for m := wrapper.FindStringSubmatch(scalar); m != nil && (!p.array || m[1] != "Array"); m = wrapper.FindStringSubmatch(scalar) {
		p.array = p.array || m[1] == "Array"
		p.nullable, scalar = p.nullable || m[1] == "Nullable" && !p.array, m[2]
	}
	p.scalar = column.Compile(&column.Table{Columns: []column.Def{{Name: name, Type: scalar}}, Zone: time.UTC}, nil)
	m := familyName.FindStringSubmatch(scalar)
	if m == nil || p.scalar.Problem(0) != nil {
		return p, fmt.Errorf("the parameter %q cannot be of type %s; use String, FixedString(N), a sized Int, UInt, Float or Enum, "+
			"Decimal(P, S), Bool, UUID, IPv4, IPv6, a date or a time, or a Nullable or an Array of one", name, typ)
	}
	p.family = strings.Join(m[1:], "")
	p.Example = examples[p.family]
	switch arguments := sqltext.Parse(scalar).At(1).Inside; p.family {
	case "Enum":
		p.Example = arguments.At(0).Text
	case "Decimal":
		p.scale = int(number(arguments.At(2).Text))
	}
	if p.array {
		list, _ := json.Marshal([]string{p.Example})
		p.Example = string(list)
	}
	return p, nil
}

// Value checks a caller's text. Nil stands for NULL.
func (p Parameter) Value(text *string) (Value, error) {
	escaped, ok := `\N`, p.nullable
	switch {
	case text == nil:
	case p.array:
		escaped, ok = p.list(*text)
	default:
		escaped, ok = p.read(*text)
		escaped = escape(escaped)
	}
	if !ok {
		return Value{}, p.Misfit()
	}
	return Value{escaped}, nil
}

// Misfit is the error for a value that is not of the parameter's type.
func (p Parameter) Misfit() error {
	return fmt.Errorf("the parameter %q must be a value of type %s, such as %s", p.Name, p.Type, p.Example)
}

// read returns a scalar in a form that the server reads as the same value, or else refuses.
func (p Parameter) read(text string) (string, bool) {
	if p.family != "String" && p.family != "Enum" {
		if text = strings.TrimSpace(text); text == "" {
			return "", false
		}
	}
	if p.scalar.NewRows().Put(0, &format.Value{Kind: format.Text, S: text}) != nil {
		return "", false
	}
	switch p.family {
	case "Int", "Decimal":
		m := plainNumber.FindStringSubmatch(text)
		if m == nil || len(m[3]) > p.scale {
			return "", false
		}
		return strings.TrimSuffix(m[1]+m[2]+"."+m[3], "."), true
	case "Date":
		_, err := time.Parse(time.DateOnly, text)
		return text, err == nil
	case "DateTime":
		return p.instant(text)
	}
	return text, true
}

// instant turns a time with an offset, which the server does not take, into seconds since 1970.
// One without stays a reading of the clock in the type's or the server's zone.
func (p Parameter) instant(text string) (string, bool) {
	fine := strings.Contains(p.Type, "DateTime64")
	if epoch.MatchString(text) {
		return text, true
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05"} {
		t, err := time.Parse(time.DateOnly+clock, text)
		whole := t.Format(time.DateTime)
		if err != nil {
			if t, err = time.Parse(time.DateOnly+clock+"Z07:00", text); err != nil || t.Unix() < 0 {
				continue
			}
			whole = fmt.Sprintf("%010d", t.Unix())
		}
		if fine {
			whole += t.Format(".000000000")
		}
		return whole, true
	}
	return "", false
}

// list takes an array in JSON or in SQL, and writes it anew from its checked elements.
func (p Parameter) list(text string) (string, bool) {
	items, ok := elements(strings.TrimSpace(text))
	for i := 0; ok && i < len(items); i++ {
		if items[i], ok = p.read(items[i]); !slices.Contains([]string{"Int", "Float", "Decimal", "Bool"}, p.family) {
			items[i] = sqltext.Literal(items[i])
		}
	}
	return "[" + strings.Join(items, ",") + "]", ok
}

// sqlList matches texts in single quotes, with no escape but of the quote and the backslash.
var (
	sqlText = regexp.MustCompile(`'(?:[^'\\]|\\['\\])*'`)
	sqlList = regexp.MustCompile(`^\[\s*` + sqlText.String() + `\s*(?:,\s*` + sqlText.String() + `\s*)*\]$`)
)

func elements(text string) (items []string, ok bool) {
	if sqlList.MatchString(text) {
		for _, quoted := range sqlText.FindAllString(text, -1) {
			item, _ := sqltext.Unquote(quoted)
			items = append(items, item)
		}
		return items, true
	}
	var raws []json.RawMessage
	if json.Unmarshal([]byte(text), &raws) != nil || raws == nil {
		return nil, false
	}
	for _, raw := range raws {
		item := string(raw)
		if raw[0] == 'n' || raw[0] == '[' || raw[0] == '{' || raw[0] == '"' && json.Unmarshal(raw, &item) != nil {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}
