package query

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
)

// Parameter is a {name:Type} in a Statement. The server would read 300 as the UInt8 44, and February 31 as a day in
// March, so values are checked here first, with the same code that writes columns.
type Parameter struct {
	Name, Type string
	// Example is a valid value of the type.
	Example string

	isArray, isNullable bool
	// scalar is a table of one column, whose type is Type without Array, Nullable and LowCardinality.
	scalar *column.Schema
	family family
	// scale is the number of digits that a Decimal has after its point.
	scale int
}

// family is the name of a scalar type, without its size, sign and arguments.
type family string

// The families that are handled individually.
const (
	familyBool     family = "Bool"
	familyDate     family = "Date"
	familyDateTime family = "DateTime"
	familyDecimal  family = "Decimal"
	familyEnum     family = "Enum"
	familyFloat    family = "Float"
	familyInt      family = "Int"
	familyString   family = "String"
)

var (
	wrapperType = regexp.MustCompile(`(?s)^(Array|Nullable|LowCardinality)\s*\(\s*(.*?)\s*\)$`)
	// scalarType captures the family in exactly one of its groups.
	scalarType = regexp.MustCompile(`^(?:U?(Int)\d+|(Float)\d+|(Enum)\d+|(Date)(?:32)?|(DateTime)(?:64)?|` +
		`(?:Fixed)?(String)|(Decimal|Bool|UUID|IPv4|IPv6))(?:\(|$)`)

	examples = map[family]string{
		familyInt: "1", familyFloat: "1.5", familyDecimal: "0", familyBool: "true", familyString: "a",
		familyDate: "2026-01-31", familyDateTime: "2026-01-31T12:00:00Z",
		"UUID": "123e4567-e89b-12d3-a456-426614174000", "IPv4": "192.0.2.1", "IPv6": "2001:db8::1",
	}
)

func newParameter(name, typ string) (Parameter, error) {
	p := Parameter{Name: name, Type: typ}
	scalar := p.unwrapType()
	p.scalar = column.Compile(&column.Table{Columns: []column.Def{{Name: name, Type: scalar}}, Zone: time.UTC}, nil)
	m := scalarType.FindStringSubmatch(scalar)
	if m == nil || p.scalar.Problem(0) != nil {
		return p, fmt.Errorf("the parameter %q cannot be of type %s; use String, FixedString(N), "+
			"a sized Int, UInt, Float or Enum, Decimal(P, S), Bool, UUID, IPv4, IPv6, a date or a time, "+
			"or a Nullable or an Array of one", name, typ)
	}
	p.family = family(strings.Join(m[1:], ""))
	p.Example = examples[p.family]
	arguments := sqltext.Parse(scalar).At(1).Inside
	switch p.family {
	case familyEnum:
		p.Example = arguments.At(0).Text
	case familyDecimal:
		p.scale = int(transport.Int(arguments.At(2).Text))
	}
	if p.isArray {
		list, _ := json.Marshal([]string{p.Example})
		p.Example = string(list)
	}
	return p, nil
}

// unwrapType sets isArray and isNullable, and returns the type inside. It removes only one Array, so that a nested
// array is refused.
func (p *Parameter) unwrapType() string {
	typ := p.Type
	for {
		m := wrapperType.FindStringSubmatch(typ)
		if m == nil {
			return typ
		}
		switch wrapper := m[1]; {
		case wrapper == "Array" && p.isArray:
			return typ
		case wrapper == "Array":
			p.isArray = true
		case wrapper == "Nullable" && !p.isArray:
			p.isNullable = true
		}
		typ = m[2]
	}
}

// TypeError returns the error for a value that is not of the parameter's type.
func (p Parameter) TypeError() error {
	return fmt.Errorf("the parameter %q must be a value of type %s, such as %s", p.Name, p.Type, p.Example)
}
