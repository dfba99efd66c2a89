package mapping_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/mapping"
)

func numbered(changes string) map[int]string {
	byNumber := map[int]string{}
	for i, change := range strings.Split(changes, "; ") {
		byNumber[i+1] = change
	}
	return byNumber
}

func TestReshapeByPathAndInAnyLetterCase(t *testing.T) {
	s := newServer(t)
	for _, c := range []struct{ changes, message, want string }{
		{"drop context.ip", `{"context": {"IP": "1", "os": "x"}, "context.ip": "2", "ip": "3"}`, `{"context":{"os":"x"},"ip":"3"}`},
		{"drop email", `{"Email": "a", "email": "b", "id": 1}`, `{"id":1}`},
		{"drop email, phone,fax", `{"email": "a", "phone": "b", "fax": "c", "id": 1}`, `{"id":1}`},
		{`drop "a,b" $['c.d']`, `{"a,b": 1, "a": 2, "c.d": 3, "c": {"d": 4}}`, `{"a":2,"c":{"d": 4}}`},
		{"drop a[0] user[email] $ip", `{"a[0]": 1, "user[email]": 2, "$ip": 3, "ip": 4}`, `{"ip":4}`},
		{"drop items.email", `{"items": [{"email": "a", "n": 1}, [{"email": "b"}], 7]}`, `{"items":[{"n":1},[{}],7]}`},
		{"drop $.items[:].email $.items[0]", `{"items": [{"n": 1}, {"email": "a", "n": 2}]}`, `{"items":[{"n":2}]}`},
		{"drop payload.email", `{"payload": "{\"email\": \"a\", \"n\": 1}"}`, `{"payload":"{\"n\":1}"}`},
		{"drop log.email", `{"log": "[INFO] started"}`, `{"log":"[INFO] started"}`},
		{"keep ID user.name", `{"id": 1, "user": {"Name": "a", "email": "b"}, "ip": "c"}`, `{"id":1,"user":{"Name":"a"}}`},
		{"keep id user.name", `{"id": 1, "user": "a@example.com"}`, `{"id":1}`},
		{"mask user.email n ok tags o none", `{"user": {"EMAIL": "a"}, "n": 1.5, "ok": true, "tags": [1], "o": {"a": 1}, "none": null}`,
			`{"user":{"EMAIL":""},"n":0.0,"ok":false,"tags":[],"o":{},"none":null}`},
		{"mask-with -1 n s", `{"n": 7, "s": "x"}`, `{"n":-1,"s":"-1"}`},
		{"mask-with a,b n, s,t", `{"n": "x", "s": "x", "t": "x"}`, `{"n":"a,b","s":"a,b","t":"a,b"}`},
		{"drop u.email", `{"u": [["Email", "a"], {"value": "b", "key": "email"}, ["n", "email"]]}`, `{"u":[["n","email"]]}`},
		{"mask u.user.email", `{"u": [{"key": "user.email", "value": "a"}, ["user", {"email": "b"}]]}`,
			`{"u":[{"key":"user.email","value":""},["user",{"email":""}]]}`},
		{"keep u.n", `{"u": [["n", "a"], ["e", "x"], {"key": "e", "value": "x"}, {"key": "n", "value": "b"}]}`, `{"u":[["n","a"],{"key":"n","value":"b"}]}`},
		{"drop p.email", `{"p": "\ufeff{\"email\": \"a\"}"}`, `{"p":"{}"}`},
		{"cast A.n int32", `{"a": {"n": "7"}}`, `{"a":{"n":7}}`},
		{"read-time w epoch-ms %Y-%m-%d; write-time w Monday", `{"w": "2024-03-15"}`, `{"w":"Friday"}`},
		{`read-time w epoch-ms "dd.MM.yyyy HH:mm"; write-time w "Q1 %Y%m%d %H"`, `{"w": "15.03.2024 10:20"}`, `{"w":"Q1 20240315 10"}`},
	} {
		s.table("t", "row String")
		sheet := s.sheet(mapping.Options{Reshape: numbered(c.changes), From: map[string]string{"row": "$"}})
		addText(t, sheet, c.message)
		s.insert(sheet)
		s.want("SELECT row FROM t", c.want)
	}
}

func TestKeepLeavesADeleteADelete(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, email String, _deleted UInt8")
	sheet := s.sheet(mapping.Options{Envelope: mapping.EnvelopeDebezium, Reshape: numbered("keep id")})
	addText(t, sheet, `{"op": "d", "before": {"id": 1, "email": "a"}}`)
	s.insert(sheet)
	s.want("SELECT id, empty(email), _deleted FROM t", "1 1 1")
}

func TestAChangeReachesAOneofsMemberByEachOfItsNames(t *testing.T) {
	s := newServer(t)
	for _, oneofs := range []string{"flat", "named"} {
		for _, change := range []string{"drop email", "mask email", "drop body", "drop body.email", "mask body_email", "keep id"} {
			for _, column := range []string{"email", "body", "body_email"} {
				// In a flat row the member is a field of its own, and no part of the oneof.
				if oneofs == "flat" && column == "email" && strings.Contains(change, "body") {
					continue
				}
				options := mapping.Options{Format: "protobuf", Reshape: numbered(change)}
				options.Oneofs = oneofs
				options.Schema = `syntax = "proto3"; message T { int32 id = 1; oneof body { string email = 2; int32 phone = 3; } }`
				if problems := newMapper(t, options).CheckReshape(); problems != nil {
					t.Errorf("%s: %v", oneofs, problems)
				}
				s.table("t", "id UInt8, "+column+" String")
				sheet := s.sheet(options)
				addText(t, sheet, varint(1, 7)+delimited(2, "secret"))
				s.insert(sheet)
				if got := s.run("SELECT * FROM t"); strings.Contains(got, "secret") || !strings.HasPrefix(got, "7") {
					t.Errorf("%s, %s: column %s: %s", oneofs, change, column, got)
				}
			}
		}
	}
}

func TestAChangeThatCanNeverApplyIsRefused(t *testing.T) {
	csv := mapping.Options{Format: "csv", FormatOptions: mapping.FormatOptions{Columns: []string{"id", "Email"}}}
	proto := mapping.Options{Format: "protobuf", FormatOptions: mapping.FormatOptions{
		Schema: `syntax = "proto3"; message T { message H { string no = 1; } H head = 1; }`, Message: "T",
	}}
	for _, c := range []struct {
		options       mapping.Options
		changes, want string
	}{
		{changes: "drop user.*", want: "wildcards"},
		{changes: "mask $..email", want: "wildcards"},
		{changes: "drop 'email'", want: "double quotes"},
		{changes: "drop /user/email", want: "neither a name"},
		{changes: "drop items[].email", want: "neither a name"},
		{changes: `drop ["a","b"]`, want: "without brackets"},
		{changes: "drop a;b", want: "plain spaces"},
		{changes: "drop a\u00a0b", want: "plain spaces"},
		{options: mapping.Options{Envelope: mapping.EnvelopeDebezium}, changes: "mask after.email", want: "start at the row"},
		{options: mapping.Options{Envelope: mapping.EnvelopeDebezium}, changes: "mask $['after'].email payload.email"},
		{options: mapping.Options{Envelope: mapping.EnvelopeDebezium}, changes: "mask _deleted", want: "live row"},
		{changes: "mask _key", want: "filled from the record"},
		{changes: "flatten _; drop context.ip", want: "write context_ip"},
		{changes: "rename email mail; mask email", want: `reshape.1 has renamed it to "mail"`},
		{changes: "drop user; keep user.id", want: "reshape.1 has dropped it"},
		{changes: "wrap line; drop email", want: "only the fields line"},
		{options: csv, changes: "drop emial", want: "only the fields id, Email"},
		{options: proto, changes: "drop tail.no", want: "only the fields head"},
		{options: csv, changes: "set part partition; mask email part"},
		{options: proto, changes: "drop head_no head.no"},
		{changes: "flatten .; drop context.ip $.a[:].b"},
		{changes: "rename a b b a; drop a"},
	} {
		c.options.Reshape = numbered(c.changes)
		err := errors.Join(newMapper(t, c.options).CheckReshape()...)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.changes, err, c.want)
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
		refuse(t, s.sheet(mapping.Options{Reshape: numbered("mask u.email")}), message(`{"u": `+c.value+`}`), c.want)
	}
	s.table("t", "u Tuple(n String, email String)")
	sheet := s.sheet(mapping.Options{Reshape: numbered("mask u[1]")})
	addText(t, sheet, `{"u": ["a", "b"]}`)
	s.insert(sheet)
	s.want("SELECT u.n, empty(u.email) FROM t", "a 1")
}

func TestADropReachesIntoProtobufsMapsAndBytes(t *testing.T) {
	s := newServer(t)
	s.table("t", "m_key Array(String), m_value Array(String), b String")
	options := mapping.Options{Format: "protobuf", Reshape: numbered("drop m_value b.email")}
	options.Schema = `syntax = "proto3"; message T { map<string, string> m = 1; bytes b = 2; }`
	sheet := s.sheet(options)
	addText(t, sheet, delimited(1, delimited(1, "k")+delimited(2, "secret"))+delimited(2, `{"email": "secret"}`))
	s.insert(sheet)
	s.want("SELECT m_key[1], length(m_value), b FROM t", "k 0 {}")
}

func TestOnlyRowsThatTheFirstReleaseMadeOtherwiseAreNoted(t *testing.T) {
	for _, c := range []struct {
		changes, layout, message string
		want                     bool
	}{
		{changes: "drop email; cast n int32; rename a b", message: `{"n": "1", "email": "a"}`},
		{changes: "drop email", message: `{"n": 1, "Email": "a"}`, want: true},
		{changes: "keep n user.id", message: `{"n": 1, "user": {"id": 1}}`, want: true},
		{changes: "drop a,b", message: `{"n": 1, "a": 1}`, want: true},
		{changes: "read-time at epoch-ms 2006-01-02", message: `{"at": "2024-03-15"}`},
		{changes: "read-time at epoch-ms 2006-01-02T15:04+01:00", message: `{"at": "2024-03-15T10:20+01:00"}`, want: true},
		{changes: "drop x", layout: "%d/%m/%Y", message: `{"at": "15/03/2024"}`},
		{changes: "drop x", layout: "%FT%T+01:00", message: `{"at": "2024-03-15T10:20:30+01:00"}`, want: true},
	} {
		options := mapping.Options{Reshape: numbered(c.changes)}
		if c.layout != "" {
			options.Layout = map[string]string{"at": c.layout}
		}
		sheet := newMapper(t, options).NewRowWriter(describe("n UInt8", "at DateTime"))
		sheet.NoteChangedRules()
		addText(t, sheet, c.message)
		if got := sheet.TakeStats().ChangedRule; got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
