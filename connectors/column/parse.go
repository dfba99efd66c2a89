package column

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a column's zone must not depend on the worker's machine
)

// aliases are the types that are stored as another.
var aliases = map[string]string{
	"Ring":            "Array(Point)",
	"LineString":      "Array(Point)",
	"Polygon":         "Array(Ring)",
	"MultiLineString": "Array(LineString)",
	"MultiPolygon":    "Array(Polygon)",
}

// parse compiles a type as the server spells it.
func (opts typeOptions) parse(name string) (*colType, error) {
	name = strings.TrimSpace(name)
	base := name
	var args []string
	if open := strings.IndexByte(name, '('); open > 0 && strings.HasSuffix(name, ")") {
		base = name[:open]
		args = splitArguments(name[open+1 : len(name)-1])
	}
	typ, err := opts.parseScalar(base, args)
	if typ == nil && err == nil {
		typ, err = opts.parseComposite(base, args)
	}
	if err != nil {
		return nil, err
	}
	if typ == nil {
		return nil, fmt.Errorf("no message can give a value of type %s", name)
	}
	return named(typ, name), nil
}

func named(typ *colType, name string) *colType {
	typ.name = name
	typ.setZeroSize()
	return typ
}

// parseScalar returns nil for a type that it does not know.
func (opts typeOptions) parseScalar(base string, args []string) (*colType, error) {
	number := func(i int) int {
		if i < len(args) {
			if n, err := strconv.Atoi(args[i]); err == nil {
				return n
			}
		}
		return -1
	}
	switch base {
	case "Int8", "Int16", "Int32", "Int64", "Int128", "Int256",
		"UInt8", "UInt16", "UInt32", "UInt64", "UInt128", "UInt256":
		bits, _ := strconv.Atoi(strings.TrimLeft(base, "UInt"))
		return opts.integerType(bits/8, base[0] == 'I'), nil
	case "BFloat16":
		return opts.floatType(2), nil
	case "Float32":
		return opts.floatType(4), nil
	case "Float64":
		return opts.floatType(8), nil
	case "Bool":
		return boolType(), nil
	case "Decimal":
		return opts.decimalType(number(0), number(1)), nil
	case "String":
		return stringType(), nil
	case "FixedString":
		return fixedStringType(number(0)), nil
	case "UUID":
		return &colType{width: 16, order: unsignedOrder, put: putUUID}, nil
	case "IPv4":
		return &colType{width: 4, order: unsignedOrder, put: putIPv4}, nil
	case "IPv6":
		return &colType{width: 16, order: byteOrder, put: putIPv6}, nil
	case "Enum8":
		return enumType(1, args), nil
	case "Enum16":
		return enumType(2, args), nil
	case "Date":
		return opts.dateType(2), nil
	case "Date32":
		return opts.dateType(4), nil
	case "DateTime":
		return opts.instantType(4, 0, args)
	case "DateTime64":
		return opts.instantType(8, number(0), args[min(1, len(args)):])
	case "Time":
		return opts.clockType(4, 0), nil
	case "Time64":
		return opts.clockType(8, number(0)), nil
	case "JSON":
		return opts.withoutOverflow().parseJSON(args)
	case "Dynamic":
		return opts.dynamicType(), nil
	}
	if strings.HasPrefix(base, "Interval") {
		return opts.integerType(8, true), nil
	}
	return nil, nil
}

// parseComposite returns nil for a type that it does not know.
func (opts typeOptions) parseComposite(base string, args []string) (*colType, error) {
	if alias, ok := aliases[base]; ok {
		return opts.parse(alias)
	}
	var names []string
	length := 0
	switch {
	case base == "Point":
		x, y := named(opts.floatType(8), "Float64"), named(opts.floatType(8), "Float64")
		return pointType(opts.tupleType(nil, []*colType{x, y})), nil
	case base == "Variant":
		// A value that is out of range for one member must be offered to the next, and not be clamped.
		opts = opts.withoutOverflow()
	case base == "Geometry":
		args = geometries
	case base == "SimpleAggregateFunction" && len(args) == 2:
		return opts.parse(args[1])
	case base == "QBit" && len(args) == 2:
		length, _ = strconv.Atoi(args[1])
		args = args[:1]
	case base == "Tuple", base == "Nested":
		names, args = splitNames(args)
	case base == "AggregateFunction", len(args) == 0:
		return nil, nil
	}
	children := make([]*colType, len(args))
	for i, arg := range args {
		var err error
		if children[i], err = opts.parse(arg); err != nil {
			return nil, err
		}
	}
	switch {
	case len(children) == 0:
	case base == "Nullable":
		return nullableType(children[0]), nil
	case base == "LowCardinality":
		children[0].lowCardinality = true
		return children[0], nil
	case base == "Array", base == "QBit":
		return arrayType(children[0], length), nil
	case base == "Map" && len(children) == 2:
		return mapType(children[0], children[1]), nil
	case base == "Tuple":
		return opts.tupleType(names, children), nil
	case base == "Nested":
		return arrayType(opts.tupleType(names, children), 0), nil
	case base == "Variant":
		return variantType(children), nil
	case base == "Geometry":
		return geometryType(children), nil
	}
	return nil, nil
}

// withZone returns the options with the time zone that a type's arguments name, if they name one.
func (opts typeOptions) withZone(args []string) (typeOptions, error) {
	if len(args) == 0 {
		return opts, nil
	}
	name, _ := unquote(args[0])
	var err error
	opts.zone, err = time.LoadLocation(name)
	return opts, err
}

// splitArguments cuts at the commas that are outside quotes and brackets.
func splitArguments(s string) []string {
	var args []string
	depth := 0
	start := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\'', '`', '"':
			_, rest := unquote(s[i:])
			i = len(s) - len(rest) - 1
		case '(':
			depth++
		case ')':
			depth--
		case ',':
			if depth == 0 {
				args = append(args, strings.TrimSpace(s[start:i]))
				start = i + 1
			}
		}
	}
	if last := strings.TrimSpace(s[start:]); last != "" {
		args = append(args, last)
	}
	return args
}

// splitNames splits a tuple's elements into their names, if they have any, and their types.
func splitNames(args []string) (names, types []string) {
	for _, arg := range args {
		if strings.IndexAny(arg, "`\"") == 0 {
			name, rest := unquote(arg)
			names = append(names, name)
			arg = rest
		} else if name, rest, ok := strings.Cut(arg, " "); ok && !strings.Contains(name, "(") {
			names = append(names, name)
			arg = rest
		}
		types = append(types, arg)
	}
	return names, types
}

// unquote reads the quoted name or literal that s starts with.
func unquote(s string) (text, rest string) {
	var out []byte
	for i := 1; i < len(s); i++ {
		c := s[i]
		if c == s[0] {
			return string(out), s[i+1:]
		}
		if c == '\\' && i+1 < len(s) {
			i++
			c = s[i]
			if at := strings.IndexByte("0bfnrt", c); at >= 0 {
				c = "\x00\b\f\n\r\t"[at]
			}
		}
		out = append(out, c)
	}
	return string(out), ""
}
