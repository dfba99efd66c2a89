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
func (r reading) parse(name string) (*kind, error) {
	name = strings.TrimSpace(name)
	base, args := name, []string(nil)
	if open := strings.IndexByte(name, '('); open > 0 && strings.HasSuffix(name, ")") {
		base, args = name[:open], splitArguments(name[open+1:len(name)-1])
	}
	k, err := r.parseScalar(base, args)
	if k == nil && err == nil {
		k, err = r.parseComposite(base, args)
	}
	if err != nil {
		return nil, err
	}
	if k == nil {
		return nil, fmt.Errorf("no message can give a value of type %s", name)
	}
	return named(k, name), nil
}

func named(k *kind, name string) *kind {
	k.name = name
	k.measure()
	return k
}

// parseScalar returns nil for a type that it does not know.
func (r reading) parseScalar(base string, args []string) (*kind, error) {
	number := func(i int) int {
		if i < len(args) {
			if n, err := strconv.Atoi(args[i]); err == nil {
				return n
			}
		}
		return -1
	}
	switch base {
	case "Int8", "Int16", "Int32", "Int64", "Int128", "Int256", "UInt8", "UInt16", "UInt32", "UInt64", "UInt128", "UInt256":
		bits, _ := strconv.Atoi(strings.TrimLeft(base, "UInt"))
		return r.integerKind(bits/8, base[0] == 'I'), nil
	case "BFloat16":
		return r.floatKind(2), nil
	case "Float32":
		return r.floatKind(4), nil
	case "Float64":
		return r.floatKind(8), nil
	case "Bool":
		return boolKind(), nil
	case "Decimal":
		return r.decimalKind(number(0), number(1)), nil
	case "String":
		return stringKind(), nil
	case "FixedString":
		return fixedStringKind(number(0)), nil
	case "UUID":
		return &kind{width: 16, order: unsignedOrder, put: putUUID}, nil
	case "IPv4":
		return &kind{width: 4, order: unsignedOrder, put: putIPv4}, nil
	case "IPv6":
		return &kind{width: 16, order: byteOrder, put: putIPv6}, nil
	case "Enum8":
		return enumKind(1, args), nil
	case "Enum16":
		return enumKind(2, args), nil
	case "Date":
		return r.dateKind(2), nil
	case "Date32":
		return r.dateKind(4), nil
	case "DateTime":
		return r.instantKind(4, 0, args)
	case "DateTime64":
		return r.instantKind(8, number(0), args[min(1, len(args)):])
	case "Time":
		return r.clockKind(4, 0), nil
	case "Time64":
		return r.clockKind(8, number(0)), nil
	case "JSON":
		return r.withoutOverflow().parseJSON(args)
	case "Dynamic":
		return r.dynamicKind(), nil
	}
	if strings.HasPrefix(base, "Interval") {
		return r.integerKind(8, true), nil
	}
	return nil, nil
}

// parseComposite returns nil for a type that it does not know.
func (r reading) parseComposite(base string, args []string) (*kind, error) {
	if alias, ok := aliases[base]; ok {
		return r.parse(alias)
	}
	var names []string
	length := 0
	switch {
	case base == "Point":
		return pointKind(r.tupleKind(nil, []*kind{named(r.floatKind(8), "Float64"), named(r.floatKind(8), "Float64")})), nil
	case base == "Variant":
		// What one member cannot hold, the next may.
		r = r.withoutOverflow()
	case base == "Geometry":
		args = geometries
	case base == "SimpleAggregateFunction" && len(args) == 2:
		return r.parse(args[1])
	case base == "QBit" && len(args) == 2:
		length, _ = strconv.Atoi(args[1])
		args = args[:1]
	case base == "Tuple", base == "Nested":
		names, args = splitNames(args)
	case base == "AggregateFunction", len(args) == 0:
		return nil, nil
	}
	kids := make([]*kind, len(args))
	for i, arg := range args {
		var err error
		if kids[i], err = r.parse(arg); err != nil {
			return nil, err
		}
	}
	switch {
	case len(kids) == 0:
	case base == "Nullable":
		return nullableKind(kids[0]), nil
	case base == "LowCardinality":
		kids[0].dictionary = true
		return kids[0], nil
	case base == "Array", base == "QBit":
		return arrayKind(kids[0], length), nil
	case base == "Map" && len(kids) == 2:
		return mapKind(kids[0], kids[1]), nil
	case base == "Tuple":
		return r.tupleKind(names, kids), nil
	case base == "Nested":
		return arrayKind(r.tupleKind(names, kids), 0), nil
	case base == "Variant":
		return variantKind(kids), nil
	case base == "Geometry":
		return geometryKind(kids), nil
	}
	return nil, nil
}

// in returns the reading for the zone that a type's arguments name, if they do.
func (r reading) in(args []string) (reading, error) {
	if len(args) == 0 {
		return r, nil
	}
	name, _ := unquote(args[0])
	var err error
	r.zone, err = time.LoadLocation(name)
	return r, err
}

// splitArguments cuts at the commas that are outside quotes and brackets.
func splitArguments(s string) []string {
	var args []string
	depth, start := 0, 0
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
				args, start = append(args, strings.TrimSpace(s[start:i])), i+1
			}
		}
	}
	if last := strings.TrimSpace(s[start:]); last != "" {
		args = append(args, last)
	}
	return args
}

// splitNames parts a tuple's elements into names, if they have them, and types.
func splitNames(args []string) (names, types []string) {
	for _, arg := range args {
		if strings.IndexAny(arg, "`\"") == 0 {
			name, rest := unquote(arg)
			names, arg = append(names, name), rest
		} else if name, rest, ok := strings.Cut(arg, " "); ok && !strings.Contains(name, "(") {
			names, arg = append(names, name), rest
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
