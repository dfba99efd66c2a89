package mapping_test

import (
	"strings"
	"testing"

	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
)

// These tests show that what an edit drops or masks reaches no column. Package transform tests the edits themselves.

func numbered(edits string) map[int]string {
	byNumber := map[int]string{}
	for i, edit := range strings.Split(edits, "; ") {
		byNumber[i+1] = edit
	}
	return byNumber
}

func TestKeepLeavesADeleteADelete(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, email String, _deleted UInt8")
	writer := s.newWriter(mapping.Options{Envelope: formats.EnvelopeDebezium, Reshape: numbered("keep id")})
	addText(t, writer, `{"op": "d", "before": {"id": 1, "email": "a"}}`)
	s.insert(writer)
	s.want("SELECT id, empty(email), _deleted FROM t", "1 1 1")
}

func TestAnEditReachesAOneofsMemberByEachOfItsNames(t *testing.T) {
	s := newServer(t)
	for _, oneofs := range []string{"flat", "named"} {
		edits := []string{"drop email", "mask email", "drop body", "drop body.email", "mask body_email", "keep id"}
		for _, edit := range edits {
			for _, column := range []string{"email", "body", "body_email"} {
				// In a flat row the member is a field of its own, and no part of the oneof.
				if oneofs == "flat" && column == "email" && strings.Contains(edit, "body") {
					continue
				}
				options := mapping.Options{Format: "protobuf", Reshape: numbered(edit)}
				options.Oneofs = oneofs
				options.Schema = `syntax = "proto3"; message T { int32 id = 1; oneof body { string email = 2; int32 phone = 3; } }`
				if problems := newMapper(t, options).CheckReshape(); problems != nil {
					t.Errorf("%s: %v", oneofs, problems)
				}
				s.table("t", "id UInt8, "+column+" String")
				writer := s.newWriter(options)
				addText(t, writer, varint(1, 7)+delimited(2, "secret"))
				s.insert(writer)
				if got := s.run("SELECT * FROM t"); strings.Contains(got, "secret") || !strings.HasPrefix(got, "7") {
					t.Errorf("%s, %s: column %s: %s", oneofs, edit, column, got)
				}
			}
		}
	}
}

func TestAValueWithoutNamesDoesNotGetPastAMask(t *testing.T) {
	s := newServer(t)
	for _, c := range []struct{ column, value, want string }{
		{"Tuple(n String, email String)", `["a", "b"]`, "[1]"},
		{"Tuple(n String, email String)", `"('a','b')"`, "[1]"},
		{"Nested(n String, email String)", `[["a", "b"]]`, "[1]"},
		{"Map(String, String)", `"[('email','b')]"`, "a path leads into"},
	} {
		s.table("t", "u "+c.column)
		refuse(t, s.newWriter(mapping.Options{Reshape: numbered("mask u.email")}), message(`{"u": `+c.value+`}`), c.want)
	}
	s.table("t", "u Tuple(n String, email String)")
	writer := s.newWriter(mapping.Options{Reshape: numbered("mask u[1]")})
	addText(t, writer, `{"u": ["a", "b"]}`)
	s.insert(writer)
	s.want("SELECT u.n, empty(u.email) FROM t", "a 1")
}

func TestADropReachesIntoProtobufsMapsAndBytes(t *testing.T) {
	s := newServer(t)
	s.table("t", "m_key Array(String), m_value Array(String), b String")
	options := mapping.Options{Format: "protobuf", Reshape: numbered("drop m_value b.email")}
	options.Schema = `syntax = "proto3"; message T { map<string, string> m = 1; bytes b = 2; }`
	writer := s.newWriter(options)
	addText(t, writer, delimited(1, delimited(1, "k")+delimited(2, "secret"))+delimited(2, `{"email": "secret"}`))
	s.insert(writer)
	s.want("SELECT m_key[1], length(m_value), b FROM t", "k 0 {}")
}

func TestOnlyRowsThatTheFirstReleaseMadeOtherwiseAreNoted(t *testing.T) {
	for _, c := range []struct {
		edits, layout, message string
		want                   bool
	}{
		{edits: "drop email; cast n int32; rename a b", message: `{"n": "1", "email": "a"}`},
		{edits: "drop email", message: `{"n": 1, "Email": "a"}`, want: true},
		{edits: "keep n user.id", message: `{"n": 1, "user": {"id": 1}}`, want: true},
		{edits: "drop a,b", message: `{"n": 1, "a": 1}`, want: true},
		{edits: "read-time at epoch-ms 2006-01-02", message: `{"at": "2024-03-15"}`},
		{edits: "read-time at epoch-ms 2006-01-02T15:04+01:00", message: `{"at": "2024-03-15T10:20+01:00"}`, want: true},
		{edits: "drop x", layout: "%d/%m/%Y", message: `{"at": "15/03/2024"}`},
		{edits: "drop x", layout: "%FT%T+01:00", message: `{"at": "2024-03-15T10:20:30+01:00"}`, want: true},
	} {
		options := mapping.Options{Reshape: numbered(c.edits)}
		if c.layout != "" {
			options.Layout = map[string]string{"at": c.layout}
		}
		writer := newMapper(t, options).NewRowWriter(describe("n UInt8", "at DateTime"))
		writer.NoteChangedRules()
		addText(t, writer, c.message)
		if got := writer.TakeStats().ChangedRule; got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
