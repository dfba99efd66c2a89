package protobuf_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	ft "millrace/connectors/format/formattest"
)

type generator struct {
	ft.Random
	schema   strings.Builder
	messages int
	// sparse leaves some messages unset, and puts an underscore in some names.
	sparse bool
}

func (g *generator) typeName(depth int) string {
	if depth > 0 && g.IntN(3) == 0 {
		g.messages++
		name := fmt.Sprint("M", g.messages)
		g.declare(name, "", 1+g.IntN(3), depth-1)
		return name
	}
	return ft.Pick(g.Random, "bool", "int32", "sint32", "uint32", "int64", "sint64", "uint64", "fixed32", "sfixed32",
		"fixed64", "sfixed64", "float", "double", "string", "bytes", "Color")
}

func (g *generator) suffix() string {
	if g.sparse {
		return ft.Pick(g.Random, "", "_x")
	}
	return ""
}

func (g *generator) declare(name, fields string, count, depth int) {
	for i := range count {
		field := fmt.Sprintf("%s f%d%s = %d;", g.typeName(depth), i, g.suffix(), 2+i*i*3)
		switch g.IntN(7) {
		case 0:
			field = "optional " + field
		case 1, 2:
			field = "repeated " + field
		case 3:
			field = "map<" + ft.Pick(g.Random, "string", "int32", "uint64") + ", " + strings.Replace(field, " ", "> ", 1)
		case 4:
			field = fmt.Sprintf("oneof o%d { %s string other%[1]d = %[3]d; }", i, field, 3+i*i*3)
		}
		fields += field + " "
	}
	fmt.Fprintf(&g.schema, "message %s { %s} ", name, fields)
}

func (g *generator) value(d protoreflect.FieldDescriptor) protoreflect.Value {
	switch d.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOf(g.message(d.Message()))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(g.IntN(3)))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(g.IntN(2) == 0)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOf(int32(g.Bits()))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(uint32(g.Bits()))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOf(uint64(g.Bits()))
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(g.NormFloat64()))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(g.NormFloat64())
	case protoreflect.StringKind:
		return protoreflect.ValueOf(g.Text())
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte(g.Text()))
	default:
		return protoreflect.ValueOf(g.Bits())
	}
}

func (g *generator) message(d protoreflect.MessageDescriptor) *dynamicpb.Message {
	m := dynamicpb.NewMessage(d)
	for i := range d.Fields().Len() {
		switch field := d.Fields().Get(i); {
		case field.IsMap():
			for range g.IntN(3) {
				m.Mutable(field).Map().Set(g.value(field.MapKey()).MapKey(), g.value(field.MapValue()))
			}
		case field.IsList():
			for range g.IntN(4) {
				m.Mutable(field).List().Append(g.value(field))
			}
		case field.Message() != nil && !g.sparse, g.IntN(4) > 0:
			m.Set(field, g.value(field))
		}
	}
	return m
}

// The table is the one that table.create makes, so this also shows that it holds every value.
func TestSameAsServer(t *testing.T) {
	for seed := range 8 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := &generator{Random: ft.NewRandom(seed)}
			g.declare("Row", "int32 id = 1; ", 20, 3)
			schema := proto3 + "enum Color { RED = 0; GREEN = 1; BLUE = 2; } " + g.schema.String()
			_, data := g.rows(t, schema)
			l := ft.NewLoader(t, "", ft.Keys{"format": "protobuf", "format.framing": "length-prefixed",
				"format.schema": schema, "format.message": "Row", "table.create": "true"})
			l.Add(ft.Record(data))
			wantAsServer(t, l, schema, data)
		})
	}
}
