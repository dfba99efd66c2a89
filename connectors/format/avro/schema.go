package avro

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"millrace/connectors/format"
	"millrace/connectors/format/logical"
	"millrace/connectors/format/registry"
)

// op says how a value is read.
type op uint8

const (
	opNull op = iota
	opBool
	opLong
	opTime
	opFloat
	opDouble
	opString
	opEnum
	opUnion
	opRecord
	opArray
	opMap
	opVariableDecimal
	// These are bytes, or a fixed.
	opBytes
	opDecimal
	opBigDecimal
	opUUID
	opDuration
)

// node is a compiled type.
type node struct {
	op op
	// name is what a union calls the type.
	name    string
	time    logical.Time
	meaning format.Meaning
	// size is the length of an Avro fixed. It is negative for the type bytes.
	size, scale int
	symbols     []string
	fields      []field
	branches    []*node
	element     *node
	column      logical.Type
	// columns and shape are the row's Schema and Shape when the node is a whole row.
	shape   *format.Shape
	columns []format.Column
}

type field struct {
	name string
	*node
}

var times = map[string]logical.Time{
	"int date":                    {Kind: format.Date},
	"int time-millis":             {Kind: format.Clock, Unit: format.Millis},
	"long time-micros":            {Kind: format.Clock, Unit: format.Micros},
	"long timestamp-millis":       {Kind: format.Instant, Unit: format.Millis},
	"long timestamp-micros":       {Kind: format.Instant, Unit: format.Micros},
	"long timestamp-nanos":        {Kind: format.Instant, Unit: format.Nanos},
	"long local-timestamp-millis": {Kind: format.Local, Unit: format.Millis},
	"long local-timestamp-micros": {Kind: format.Local, Unit: format.Micros},
	"long local-timestamp-nanos":  {Kind: format.Local, Unit: format.Nanos},
}

var primitives = map[string]struct {
	op     op
	column string
}{
	"null":    {opNull, "Nullable(String)"},
	"boolean": {opBool, "Bool"},
	"int":     {opLong, "Int32"},
	"long":    {opLong, "Int64"},
	"float":   {opFloat, "Float32"},
	"double":  {opDouble, "Float64"},
}

// compile reads a schema. within is as for logical.Type.Columns.
func compile(source registry.Source, within string) (*node, error) {
	// Producers in other languages than Java allow names that the specification does not.
	anyName := avro.WithLaxNames(nil)
	var known avro.SchemaCache
	for _, ref := range source.References {
		if _, err := known.Parse(ref.Text, anyName); err != nil {
			return nil, fmt.Errorf("reference %s: %w", ref.Name, err)
		}
	}
	schema, err := known.Parse(source.Text, anyName)
	if err != nil {
		return nil, err
	}
	c := compiler{definitions: map[string]*avro.SchemaNode{}, nodes: map[*avro.SchemaNode]*node{}}
	tree := schema.Root()
	c.findDefinitions(tree)
	root := c.node(tree, "")
	for _, row := range append([]*node{root}, root.branches...) {
		row.columns = row.column.Columns(within)
	}
	return root, c.err
}

type compiler struct {
	definitions map[string]*avro.SchemaNode
	nodes       map[*avro.SchemaNode]*node
	err         error
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

// findDefinitions finds the named types, which a schema may use before it defines them.
func (c *compiler) findDefinitions(s *avro.SchemaNode) {
	switch s.Type {
	case "record", "error", "enum", "fixed":
		c.definitions[fullName(s.Namespace, s.Name)] = s
		for i := range s.Fields {
			c.findDefinitions(&s.Fields[i].Type)
		}
	case "array":
		c.findDefinitions(s.Items)
	case "map":
		c.findDefinitions(s.Values)
	case "union":
		for i := range s.Branches {
			c.findDefinitions(&s.Branches[i])
		}
	}
}

func (c *compiler) node(s *avro.SchemaNode, namespace string) *node {
	if n := c.nodes[s]; n != nil {
		return n
	}
	n := &node{size: -1, column: logical.Text()}
	c.nodes[s] = n
	n.name = s.Type
	if s.Name != "" {
		n.name = s.Name[strings.LastIndexByte(s.Name, '.')+1:]
	}
	connectName, _ := s.Props["connect.name"].(string)
	n.meaning = logical.ConnectMeaning(connectName)
	switch s.Type {
	case "null", "boolean", "int", "long", "float", "double":
		n.setPrimitive(s, connectName)
	case "string":
		n.op = opString
		n.column = logical.ConnectText(connectName)
		if s.LogicalType == "uuid" {
			n.column = logical.Scalar("UUID")
		}
	case "bytes", "fixed":
		n.setBytes(s)
	case "enum":
		n.op = opEnum
		n.symbols = s.Symbols
		n.column = logical.Symbol()
	case "array":
		n.op = opArray
		n.element = c.node(s.Items, namespace)
		n.column = logical.Array(n.element.column)
	case "map":
		n.op = opMap
		n.element = c.node(s.Values, namespace)
		n.column = logical.Map(logical.Text(), n.element.column)
	case "union":
		c.union(n, s, namespace)
	case "record", "error":
		c.record(n, s)
	default:
		for _, name := range []string{fullName(namespace, s.Type), strings.TrimPrefix(s.Type, ".")} {
			if definition := c.definitions[name]; definition != nil {
				delete(c.nodes, s)
				return c.node(definition, "")
			}
		}
		c.err = fmt.Errorf("type %q is not defined", s.Type)
	}
	return n
}

func (n *node) setPrimitive(s *avro.SchemaNode, connectName string) {
	p := primitives[s.Type]
	n.op = p.op
	n.column = logical.Scalar(p.column)
	t, ok := times[s.Type+" "+s.LogicalType]
	if !ok {
		t, ok = logical.ConnectTime(connectName)
	}
	if ok && n.op == opLong {
		n.op = opTime
		n.time = t
		n.column = t.Type()
	}
}

func (n *node) setBytes(s *avro.SchemaNode) {
	n.op = opBytes
	if s.Type == "fixed" {
		n.size = s.Size
	}
	switch {
	case s.LogicalType == "decimal":
		n.op = opDecimal
		n.scale = s.Scale
		n.column = logical.Decimal(s.Precision, s.Scale)
	case s.LogicalType == "big-decimal" && n.size < 0:
		n.op = opBigDecimal
	case s.LogicalType == "uuid" && n.size == 16:
		n.op = opUUID
		n.column = logical.Scalar("UUID")
	case s.LogicalType == "duration" && n.size == 12:
		var parts []logical.Field
		for _, name := range durationParts {
			parts = append(parts, logical.Field{Name: name, Type: logical.Scalar("UInt32")})
		}
		n.op = opDuration
		n.column = logical.Record(parts)
	}
}

func (c *compiler) union(n *node, s *avro.SchemaNode, namespace string) {
	n.op = opUnion
	var members []logical.Type
	for i := range s.Branches {
		n.branches = append(n.branches, c.node(&s.Branches[i], namespace))
		if n.branches[i].op != opNull {
			members = append(members, n.branches[i].column)
		}
	}
	n.column = logical.Union(members)
	if len(members) < len(n.branches) {
		n.column = logical.Nullable(n.column)
	}
}

func (c *compiler) record(n *node, s *avro.SchemaNode) {
	n.op = opRecord
	name := fullName(s.Namespace, s.Name)
	namespace := name[:max(strings.LastIndexByte(name, '.'), 0)]
	var fields []logical.Field
	for i := range s.Fields {
		f := field{s.Fields[i].Name, c.node(&s.Fields[i].Type, namespace)}
		n.fields = append(n.fields, f)
		fields = append(fields, logical.Field{Name: f.name, Type: f.column})
	}
	hasScaleAndValue := len(fields) == 2 && n.fields[0].op == opLong && s.Fields[1].Type.Type == "bytes"
	if name == logical.VariableDecimal && hasScaleAndValue {
		n.op = opVariableDecimal
		return
	}
	n.column = logical.Record(fields)
	n.shape = &format.Shape{Finder: n.finder}
}
