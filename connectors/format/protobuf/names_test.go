package protobuf_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/reflect/protoreflect"

	ft "millrace/connectors/format/formattest"
	"millrace/internal/testbed"
)

// wantAsServer has the server read messages of the type Row, each after its length.
func wantAsServer(t *testing.T, l *ft.Loader, schema string, data []byte) {
	t.Helper()
	if l.AtLeast(t, "26.7") {
		l.WantAsServer("SETTINGS format_schema_source = 'string', format_schema_message_name = 'Row', format_schema = '"+
			schema+"' FORMAT Protobuf", data)
		return
	}
	// These releases read only files, and keep the types of all of them in one namespace.
	schema = strings.Replace(schema, "package shop", "package "+l.Name, 1)
	dir := filepath.Join(l.Text("SELECT path FROM system.disks WHERE name = 'default'"), "format_schemas")
	testbed.Must(t, os.MkdirAll(dir, 0o700))
	testbed.Must(t, os.WriteFile(filepath.Join(dir, l.Name+".proto"), []byte(schema), 0o600))
	l.WantAsServer("SETTINGS format_schema = '"+l.Name+":Row' FORMAT Protobuf", data)
}

// rows returns 40 random messages of the type Row, each after its length.
func (g *generator) rows(t *testing.T, schema string) (protoreflect.MessageDescriptor, []byte) {
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{"row.proto": schema})}}
	files, err := compiler.Compile(t.Context(), "row.proto")
	testbed.Must(t, err)
	row := files[0].Messages().ByName("Row")
	var data bytes.Buffer
	for id := range int32(40) {
		m := g.message(row)
		m.Set(row.Fields().ByName("id"), protoreflect.ValueOf(id))
		_, err := protodelim.MarshalTo(&data, m)
		testbed.Must(t, err)
	}
	return row, data.Bytes()
}

type namedType struct{ name, typeName string }

func declared(columns []namedType) string {
	var list []string
	for _, c := range columns {
		list = append(list, "`"+c.name+"` "+c.typeName)
	}
	return strings.Join(list, ", ")
}

// columns spreads a message over columns, and keeps some of the messages within it as tuples. The
// server wants arrays whose names share the part before a dot equally long, so dots says where one may come.
func (g *generator) columns(d protoreflect.MessageDescriptor, dots bool) (columns []namedType) {
	for i := range d.Fields().Len() {
		field := d.Fields().Get(i)
		name := string(field.Name())
		if name != "id" {
			name = ft.Pick(g.Random, name, name, strings.ToUpper(name))
		}
		var parts []namedType
		switch {
		case field.IsMap() && g.IntN(2) == 0:
			parts = []namedType{{name + "_key", "Array(" + g.typeOf(field.MapKey()) + ")"},
				{name + "_value", "Array(" + g.typeOf(field.MapValue()) + ")"}}
		case field.IsMap():
			parts = []namedType{{name, fmt.Sprintf(ft.Pick(g.Random, "Map(%s, %s)", "Array(Tuple(key %s, value %s))"),
				g.typeOf(field.MapKey()), g.typeOf(field.MapValue()))}}
		case field.Message() != nil && g.IntN(4) > 0:
			for _, inner := range g.columns(field.Message(), false) {
				separator := "_"
				if dots && (field.IsList() || !strings.HasPrefix(inner.typeName, "Array(")) {
					separator = ft.Pick(g.Random, "_", ".")
				}
				parts = append(parts, namedType{name + separator + inner.name, inner.typeName})
			}
		default:
			parts = []namedType{{name, g.typeOf(field)}}
		}
		for _, part := range parts {
			if field.IsList() {
				part.typeName = "Array(" + part.typeName + ")"
			}
			columns = append(columns, part)
		}
	}
	return columns
}

func (g *generator) typeOf(d protoreflect.FieldDescriptor) string {
	switch kind := d.Kind().String(); {
	case d.Message() != nil:
		return "Tuple(" + declared(g.columns(d.Message(), false)) + ")"
	case kind == "bool":
		return "UInt8"
	case kind == "float":
		return "Float32"
	case kind == "double":
		return "Float64"
	case strings.HasPrefix(kind, "uint"), strings.HasPrefix(kind, "fixed"):
		return "UInt64"
	case strings.Contains(kind, "int"), strings.HasPrefix(kind, "sfixed"):
		return "Int64"
	case kind == "enum":
		return "Int8"
	}
	return "String"
}

func TestNamesAsServer(t *testing.T) {
	for seed := range 30 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := &generator{Random: ft.NewRandom(seed), sparse: true}
			g.declare("Row", "int32 id = 1; ", 10, 3)
			schema := proto3 + "enum Color { RED = 0; GREEN = 1; BLUE = 2; } " + g.schema.String()
			row, data := g.rows(t, schema)
			l := ft.NewLoader(t, declared(g.columns(row, true)),
				ft.Keys{"format": "protobuf", "format.framing": "length-prefixed",
					"format.schema": schema, "format.message": "Row", "fields.unknown": "reject"})
			l.Add(ft.Record(data))
			wantAsServer(t, l, schema, data)
		})
	}
}

func TestAmbiguousNamesAsServer(t *testing.T) {
	const schema = proto3 + `message H { string no = 1; string b_c = 2; string b_d = 3; } message B { string c = 1; }
		message T { int64 seconds = 1; }
		message Row { int32 id = 1; H head = 2; optional string head_no = 3; H a = 4; B a_b = 5;
		string user_name = 6; int32 price = 7; map<string, string> labels = 8; }`
	g := &generator{Random: ft.NewRandom(1), sparse: true}
	_, data := g.rows(t, schema)
	l := ft.NewLoader(t, "id Int32, head_no String, a_b_c String, a_b_d String, `user.name` String, "+
		"price_value Int32, head_other String DEFAULT 'd'",
		ft.Keys{"format": "protobuf", "format.framing": "length-prefixed", "format.schema": schema, "format.message": "Row"})
	l.Add(ft.Record(data))
	wantAsServer(t, l, schema, data)
}

func TestPartsOfWellKnownTypes(t *testing.T) {
	l := ft.NewLoader(t, "at_seconds Int64, `at.nanos` Int32, took Tuple(seconds Int64, nanos Int32), "+
		"took_nanos Int32, zero Tuple(value Int32), "+
		"zero_value Int32, unset_value String DEFAULT 'none', day_year UInt16, opens_hours UInt8, opens_seconds UInt8, "+
		"more_at_seconds Array(Int64)",
		ft.Keys{"format": "protobuf", "format.schema": wellKnown})
	l.Add(ft.Record(wellKnownMessage + nested(3, number(1, 4)) + nested(9) + nested(9, nested(1, number(1, 8)))))
	l.Want("SELECT * FROM t", "1700000000 5 (-1,-500000000) -500000000 (4) 4 none 1961 9 0 [0,8]")
}

const withOneof = proto3 + `message M { int32 id = 1; oneof body { string text = 2; P point = 3; } M inner = 4;
	message P { int32 x = 1; string email = 2; } }`

var (
	withText  = number(1, 1) + nested(2, "hi")
	withPoint = number(1, 2) + nested(3, number(1, 5), nested(2, "a@b")) + nested(4, withText)
)

func TestOneof(t *testing.T) {
	const tuple = "Tuple(text Nullable(String), point Tuple(x Int32, email String))"
	for _, c := range []struct{ oneof, reshape, columns, want string }{
		{"", "", "body " + tuple, `('hi',(0,''))|(NULL,(5,'a@b'))|(NULL,(0,''))`},
		{"", "", "body String, text String", `{"text":"hi"} hi|{"point":{"x":5,"email":"a@b"}} | `},
		{"", "", "body Tuple(point_x Int32)", `(0)|(5)|(0)`},
		{"", "", "body UInt8, body_0 String, body_text String", "0  |0  |0  "},
		{"", "", "inner Tuple(body String), inner_body String", `('') |('{"text":"hi"}') {"text":"hi"}|('') `},
		{"", "", "inner String", `|{"id":1,"text":"hi"}|`},
		{"", "", "inner Map(String, String)", `{}|{'id':'1','text':'hi'}|{}`},
		{"", "drop point.email", "body String", `{"text":"hi"}|{"point":{"x":5}}|`},
		{"", "drop text", "body String", `|{"point":{"x":5,"email":"a@b"}}|`},
		{"", "drop inner.body.text", "inner_body String", `|{}|`},
		{"", "rename id id", "body Tuple(text String)", `('hi')|('')|('')`},
		{"named", "", "body " + tuple, `('hi',(0,''))|(NULL,(5,'a@b'))|(NULL,(0,''))`},
		{"indexed", "", "body_0 Tuple(text String)", `('hi')|('')|('')`},
		{"indexed", "", "body_0_point_x Int32, inner String", `0 |5 {"id":1,"body_0":{"text":"hi"}}|0 `},
		{"indexed", "", "text String, point_x Int32, inner Tuple(text String)", `hi 0 ('')| 5 ('hi')| 0 ('')`},
		{"indexed", "", "body_0 Variant(String, Tuple(x Int32, email String))", `hi|(5,'a@b')|\N`},
		{"", "", "body JSON", `{"text":"hi"}|{"point":{"email":"a@b","x":5}}|{}`},
	} {
		t.Run(c.oneof+" "+c.columns, func(t *testing.T) {
			l := ft.NewLoader(t, "", ft.Keys{"format": "protobuf", "format.schema": withOneof, "format.oneof": c.oneof,
				"reshape.1": c.reshape})
			if strings.Contains(c.columns, "JSON") {
				l.Needs(t, "25.8", "JSON")
			}
			l.AnyType().Exec("CREATE TABLE t (id Int32, " + c.columns +
				") ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
			l.Add(ft.Record(withText), ft.Record(withPoint), ft.Record(number(1, 3)))
			l.Want("SELECT * EXCEPT id FROM t ORDER BY id SETTINGS output_format_json_quote_64bit_integers = 0",
				strings.Split(c.want, "|")...)
		})
	}
}

func TestColumnsMadeForOneofs(t *testing.T) {
	l := ft.NewLoader(t, "", ft.Keys{"format": "protobuf", "format.schema": withOneof, "format.oneof": "indexed",
		"table.create": "true"})
	l.Add(ft.Record(withText))
	l.Want("SELECT id, body_0.text FROM t", "1 hi")
}

func TestWhatNoColumnTakesIsUnknown(t *testing.T) {
	keys := ft.Keys{"format": "protobuf", "format.schema": withOneof, "fields.unknown": "reject"}
	l := ft.NewLoader(t, "id Int32, text String, point_x Int32", keys)
	l.Add(ft.Record(withText))
	l.Refuse(ft.Record(nested(3, number(1, 5))), `"point.email"`)
	l.Add(ft.Record(withText))
	l.Want("SELECT * FROM t", "1 hi 0", "1 hi 0")
}

func TestChangedRule(t *testing.T) {
	for columns, want := range map[string]bool{
		"text String, point String, inner Tuple(id Int32, text String)": false,
		"`point.x` Int32, point_other Int32":                            false,
		"point_x Int32":                                                 true,
		"body String":                                                   true,
		"inner Tuple(id Int32, body String)":                            true,
	} {
		l := ft.NewLoader(t, "id Int32, "+columns, ft.Keys{"format": "protobuf", "format.schema": withOneof})
		if l.Add(ft.Record(withPoint)); l.TakeStats().ChangedRule != want {
			t.Errorf("%s: ChangedRule is not %v", columns, want)
		}
	}
}

func TestAWrapperAsTheWholeMessage(t *testing.T) {
	l := ft.NewLoader(t, "value String", ft.Keys{"format": "protobuf", "format.wrapper": "keep",
		"format.schema": `syntax = "proto3"; package google.protobuf; message StringValue { string value = 1; }`})
	l.Add(ft.Record(nested(1, "hi")))
	l.Want("SELECT * FROM t", "hi")
}
