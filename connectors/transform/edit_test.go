package transform_test

import (
	"testing"

	"millrace/connectors/transform"
)

func TestReshapeByPathAndInAnyLetterCase(t *testing.T) {
	for _, c := range []struct{ edits, message, want string }{
		{"drop context.ip", `{"context": {"IP": "1", "os": "x"}, "context.ip": "2", "ip": "3"}`,
			`{"context":{"os":"x"},"ip":"3"}`},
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
		{"mask user.email n ok tags o none",
			`{"user": {"EMAIL": "a"}, "n": 1.5, "ok": true, "tags": [1], "o": {"a": 1}, "none": null}`,
			`{"user":{"EMAIL":""},"n":0.0,"ok":false,"tags":[],"o":{},"none":null}`},
		{"mask-with -1 n s", `{"n": 7, "s": "x"}`, `{"n":-1,"s":"-1"}`},
		{"mask-with a,b n, s,t", `{"n": "x", "s": "x", "t": "x"}`, `{"n":"a,b","s":"a,b","t":"a,b"}`},
		{"drop u.email", `{"u": [["Email", "a"], {"value": "b", "key": "email"}, ["n", "email"]]}`, `{"u":[["n","email"]]}`},
		{"mask u.user.email", `{"u": [{"key": "user.email", "value": "a"}, ["user", {"email": "b"}]]}`,
			`{"u":[{"key":"user.email","value":""},["user",{"email":""}]]}`},
		{"keep u.n", `{"u": [["n", "a"], ["e", "x"], {"key": "e", "value": "x"}, {"key": "n", "value": "b"}]}`,
			`{"u":[["n","a"],{"key":"n","value":"b"}]}`},
		{"drop p.email", `{"p": "\ufeff{\"email\": \"a\"}"}`, `{"p":"{}"}`},
		{"cast A.n int32", `{"a": {"n": "7"}}`, `{"a":{"n":7}}`},
		{"read-time w epoch-ms %Y-%m-%d; write-time w Monday", `{"w": "2024-03-15"}`, `{"w":"Friday"}`},
		{`read-time w epoch-ms "dd.MM.yyyy HH:mm"; write-time w "Q1 %Y%m%d %H"`, `{"w": "15.03.2024 10:20"}`,
			`{"w":"Q1 20240315 10"}`},
	} {
		wantRow(t, c.edits, c.message, c.want)
	}
}

func TestEditsOfTheWholeRow(t *testing.T) {
	for _, c := range []struct{ edits, message, want string }{
		{"pick $.after", `{"after":{"id":1}}`, `{"id":1}`},
		{"pick $.text", `{"text":"{\"id\":1}"}`, `{"id":1}`},
		{"wrap w", `7`, `{"w":7}`},
		{"flatten _", `{"a":{"b":{"c":1},"d":[2]},"e":3}`, `{"a_b_c":1,"a_d":[2],"e":3}`},
		{"rename a b b a", `{"a":1,"b":2,"c":3}`, `{"b":1,"a":2,"c":3}`},
		{"set-text a x; set t topic; set n $.a", `{"a":1}`, `{"a":"x","t":"t","n":1}`},
	} {
		wantRow(t, c.edits, c.message, c.want)
	}
}

func TestConversions(t *testing.T) {
	const readMillis = "read-time v epoch-ms; write-time v "
	for _, c := range []struct{ edits, value, want string }{
		{"cast v int8", `-1.9`, `-1`},
		{"cast v int32", `1e3`, `1000`},
		{"cast v float64", `" 1.5"`, `1.5`},
		{"cast v boolean", `"TRUE"`, `true`},
		{"cast v boolean", `0.5`, `false`},
		{"cast v string", `1e7`, `"1.0E7"`},
		{"cast v int8", `null`, `null`},
		{readMillis + "epoch-s", `90061500`, `90061`},
		{readMillis + "instant", `90061500`, `"1970-01-02T01:01:01.5Z"`},
		{readMillis + "date", `90061500`, `"1970-01-02"`},
		{readMillis + "clock", `90061500`, `"01:01:01.5"`},
	} {
		wantRow(t, c.edits, `{"v":`+c.value+`}`, `{"v":`+c.want+`}`)
	}
	for _, c := range []struct{ edits, value, cause string }{
		{"cast v int8", `128`, "is no int8"},
		{"cast v int32", `"1.5"`, "is no int32"},
		{"cast v float32", `1e39`, "is no float32"},
		{"cast v string", `[1]`, "not a single value"},
		{"write-time v date", `1`, "put a read-time first"},
	} {
		_, err := run(t, transform.Options{Reshape: numbered(c.edits)}, message(`{"v":`+c.value+`}`))
		wantBadRecord(t, err, "reshape.1: ", c.cause)
	}
}
