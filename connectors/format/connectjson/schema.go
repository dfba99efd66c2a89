package connectjson

import (
	"strconv"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/logical"
)

type op uint8

const (
	opTime op = iota
	opYear
	opBytes
	opDecimal
	opVariableDecimal
	opStruct
	opArray
	opMap
)

// node says how to convert a value. It is nil where the JSON value needs no conversion.
type node struct {
	op      op
	time    logical.Time
	scale   int
	meaning format.Meaning
	// fields are in the schema's order. byName holds only those that need converting.
	fields       []field
	byName       map[string]*node
	key, element *node
}

type field struct {
	name string
	node *node
}

var scalars = map[string]string{
	"int8": "Int8", "int16": "Int16", "int32": "Int32", "int64": "Int64", "boolean": "Bool",
	"float": "Float32", "float32": "Float32", "double": "Float64", "float64": "Float64",
}

// text returns a field that is a string or a number, or "".
func text(v *format.Value, field string) string {
	if v = v.Field(field); v == nil {
		return ""
	}
	return v.S
}

// compile reads a schema, which may be nil. What it does not know is left as JSON.
func compile(schema *format.Value) (*node, logical.Type) {
	n, column := compileType(schema)
	if optional := schema.Field("optional"); optional != nil && optional.N == 1 {
		column = logical.Nullable(column)
	}
	return n, column
}

func compileType(schema *format.Value) (*node, logical.Type) {
	kind, name := text(schema, "type"), text(schema, "name")
	if t, ok := logical.ConnectTime(name); ok && strings.HasPrefix(kind, "int") {
		return &node{op: opTime, time: t}, t.Type()
	}
	switch {
	case kind == "bytes" && name == logical.ConnectDecimal:
		scale, err := strconv.Atoi(text(schema.Field("parameters"), "scale"))
		if err != nil {
			return nil, logical.Text()
		}
		precision, _ := strconv.Atoi(text(schema.Field("parameters"), "connect.decimal.precision"))
		return &node{op: opDecimal, scale: scale}, logical.Decimal(precision, scale)
	case kind == "bytes":
		return &node{op: opBytes, meaning: logical.ConnectMeaning(name)}, logical.Text()
	case logical.ConnectMeaning(name) == format.Year && scalars[kind] != "":
		return &node{op: opYear}, logical.Scalar(scalars[kind])
	case kind == "struct" && name == logical.VariableDecimal:
		return &node{op: opVariableDecimal}, logical.Text()
	case kind == "struct":
		return compileStruct(schema.Field("fields"))
	case kind == "array":
		element, column := compile(schema.Field("items"))
		return container(opArray, nil, element), logical.Array(column)
	case kind == "map":
		key, keyColumn := compile(schema.Field("keys"))
		element, column := compile(schema.Field("values"))
		return container(opMap, key, element), logical.Map(keyColumn, column)
	case scalars[kind] != "":
		return nil, logical.Scalar(scalars[kind])
	}
	return nil, logical.ConnectText(name)
}

func container(op op, key, element *node) *node {
	if key == nil && element == nil {
		return nil
	}
	return &node{op: op, key: key, element: element}
}

func compileStruct(list *format.Value) (*node, logical.Type) {
	if list == nil {
		return nil, logical.Text()
	}
	n := &node{op: opStruct, byName: map[string]*node{}}
	var columns []logical.Field
	for declared := range list.Children {
		name := strings.Clone(text(declared, "field"))
		inner, column := compile(declared)
		n.fields = append(n.fields, field{name, inner})
		columns = append(columns, logical.Field{Name: name, Type: column})
		if inner != nil {
			n.byName[name] = inner
		}
	}
	if len(n.byName) == 0 {
		n = nil
	}
	return n, logical.Record(columns)
}
