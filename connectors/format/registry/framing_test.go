package registry_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	library "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/record"
	"millrace/internal/testbed"
)

const (
	twoMessages = `syntax = "proto3"; package shop; message A { string s = 1; } message B { int32 id = 1; }`
	apicurioID  = "\x00\x00\x00\x00\x00\x00\x00\x07"
	glue        = "\x03\x000123456789abcdef\x0e"
)

func withHeaders(value string, pairs ...string) *record.Record {
	rec := ft.Record(value)
	for i := 0; i < len(pairs); i += 2 {
		rec.Headers = append(rec.Headers, record.Header{Key: []byte(pairs[i]), Value: []byte(pairs[i+1])})
	}
	return rec
}

func guidOf(t *testing.T, url, subject string) string {
	client, err := sr.NewClient(sr.URLs(url))
	testbed.Must(t, err)
	found, err := client.SchemaByVersion(t.Context(), subject, 1)
	testbed.Must(t, err)
	guid := uuid.MustParse(found.GUID)
	return "\x01" + string(guid[:])
}

func wantFailure(t *testing.T, l *ft.Loader, rec *record.Record, phrase string) {
	t.Helper()
	err := l.Try(rec)
	if fault.KindOf(err) != fault.Setup || !fault.OfRecord(err) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("%q: got %v, want a setup fault that may be skipped, with %q", rec.Value, err, phrase)
	}
}

func TestGUIDInHeaders(t *testing.T) {
	fake := ft.NewRegistry(t, sr.TypeAvro, schema)
	const keySchema = `{"type":"record","name":"K","fields":[{"name":"name","type":"string"}]}`
	fake.SeedSchema("t-key", 1, 2, sr.Schema{Schema: keySchema})
	l := ft.NewLoader(t, "id Int32, name String",
		ft.Keys{"format": "avro", "schema.registry.url": fake.URL(), "column.name.from": "key.name"})
	rec := withHeaders("\x0e", "__value_schema_id", guidOf(t, fake.URL(), "t-value"), "__key_schema_id",
		guidOf(t, fake.URL(), "t-key"))
	rec.Key = []byte("\x02k")
	l.Add(rec, withHeaders("\x10", "__value_schema_id", "\x00\x00\x00\x00\x01"), ft.Record(ft.Framed(1, "\x12")))
	l.Refuse(withHeaders("\x0e", "__value_schema_id", "\x010123456789abcdef"), "no schema 30313233-")
	l.Want("SELECT * FROM t ORDER BY id", "7 k", "8 ", "9 ")

	fake = ft.NewRegistry(t, sr.TypeProtobuf, twoMessages)
	second := guidOf(t, fake.URL(), "t-value") + "\x02\x02"
	l = ft.NewLoader(t, "id Int32", ft.Keys{"format": "protobuf", "schema.registry.url": fake.URL()})
	l.Add(withHeaders("\x08\x07", "__value_schema_id", second), withHeaders("", "__value_schema_id", second))
	l.Want("SELECT * FROM t ORDER BY id", "0", "7")
}

func TestContexts(t *testing.T) {
	const (
		place = `{"type":"record","name":"Place","fields":[{"name":"%s","type":"int"}]}`
		outer = `{"type":"record","name":"R","fields":[{"name":"to","type":"Place"}]}`
	)
	fake := ft.NewRegistry(t, sr.TypeAvro)
	fake.SeedSchema("u-value", 1, 1, sr.Schema{Schema: schema})
	fake.SeedSchema("place", 1, 2, sr.Schema{Schema: fmt.Sprintf(place, "wrong")})
	fake.SeedSchema("shop.NamedAfterItsRecord", 1, 3, sr.Schema{Schema: `"int"`})
	fake.SeedSchema(":.eu:place", 1, 2, sr.Schema{Schema: fmt.Sprintf(place, "zip")})
	fake.SeedSchema(":.eu:t-value", 1, 1,
		sr.Schema{Schema: outer, References: []sr.SchemaReference{{Name: "Place", Subject: "place", Version: 1}}})
	d := open(t, fake.URL()).NewDecoder()
	ft.WantRows(t, d, seven(1, 0), `{"to":{"zip":7}}`)
	ft.WantRows(t, d, seven(3, 0), `7`)
	ft.WantRows(t, d, withHeaders("\x0e", "__value_schema_id", guidOf(t, fake.URL(), ":.eu:t-value")), `{"to":{"zip":7}}`)
	other := seven(1, 0)
	other.Partition.Topic = "u"
	ft.WantRows(t, d, other, `{"id":7}`)
}

// serveApicurio answers as Apicurio Registry's own API does.
func serveApicurio(t *testing.T, base string, replies map[string]string) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		path, ok := strings.CutPrefix(r.URL.Path, base)
		switch {
		case !ok:
			http.NotFound(w, r)
		case replies[path] != "":
			_, _ = io.WriteString(w, replies[path])
		case strings.HasSuffix(path, "/references"):
			_, _ = io.WriteString(w, "[]")
		default:
			http.Error(w, `{"error_code":404,"name":"ArtifactNotFoundException"}`, http.StatusNotFound)
		}
	})
}

func TestApicurio(t *testing.T) {
	for _, c := range []struct{ given, served, content string }{
		{"/apis/registry/v2", "/apis/registry/v2", ""}, {"/apis/ccompat/v7", "/apis/registry/v2", ""},
		{"/apis/registry/v3", "/apis/registry/v3", "/content"},
	} {
		url := serveApicurio(t, c.served, map[string]string{
			"/ids/globalIds/7":            `{"type":"record","name":"R","fields":[{"name":"to","type":"Place"}]}`,
			"/ids/globalIds/7/references": `[{"groupId":null,"artifactId":"place","version":"1","name":"Place"}]`,
			"/groups/default/artifacts/place/versions/1" + c.content: `{"type":"record","name":"Place",` +
				`"fields":[{"name":"zip","type":"int"}]}`,
			"/ids/contentIds/7": schema,
		})
		l := ft.NewLoader(t, "id Int32, `to.zip` Int32, keyed Int32", ft.Keys{"format": "avro", "format.framing": "apicurio",
			"schema.registry.url": url + c.given, "column.keyed.from": "key.id"})
		rec := withHeaders("\x04", "apicurio.value.globalId", apicurioID, "apicurio.key.contentId", apicurioID)
		rec.Key = []byte("\x06")
		l.Add(ft.Record("\x00"+apicurioID+"\x02"), rec, withHeaders("\x08", "apicurio.value.contentId", apicurioID))
		l.Want("SELECT * FROM t ORDER BY ALL", "0 1 0", "0 2 3", "4 0 0")
	}

	url := serveApicurio(t, "/apis/registry/v2", map[string]string{"/ids/globalIds/7": twoMessages})
	l := ft.NewLoader(t, "id Int32, s String",
		ft.Keys{"format": "protobuf", "format.framing": "apicurio", "schema.registry.url": url + "/apis/registry/v2"})
	wantFailure(t, l, withHeaders("\x08\x01", "apicurio.value.globalId", strings.Repeat("\x00", 7)+"\x09"), "no schema 9")
	l.Add(ft.Record("\x00"+apicurioID+"\x03\x0a\x01B\x08\x01"), ft.Record("\x00"+apicurioID+"\x0a\x01x"),
		withHeaders("\x08\x02", "apicurio.value.globalId", apicurioID, "apicurio.protobuf.type", "B"))
	l.Want("SELECT * FROM t ORDER BY id", "0 x", "1 ", "2 ")

	l = ft.NewLoader(t, "id Int32", ft.Keys{"format": "json"})
	l.Add(ft.Record("\x00" + apicurioID + `{"id":1}`))
	l.Want("SELECT * FROM t", "1")
}

func singleObject(t *testing.T, text string, value any) *record.Record {
	message, err := library.MustParse(text).AppendSingleObject(nil, value)
	testbed.Must(t, err)
	return ft.Record(message)
}

func TestSingleObject(t *testing.T) {
	spelledOut := strings.Replace(schema, `"type":"int"`, `"doc": "any", "type": {"type": "int"}`, 1)
	l := ft.NewLoader(t, "id Int32", ft.Keys{"format": "avro", "format.framing": "single-object",
		"format.schema": spelledOut})
	l.Add(singleObject(t, schema, map[string]any{"id": 7}))
	wantFailure(t, l, singleObject(t, `"int"`, 7), "fingerprint is 7275d51a3f395c8f")
	l.Want("SELECT * FROM t", "7")
}

func TestAMismatchFailsTheTaskUntilARecordIsDecoded(t *testing.T) {
	registered := ft.Keys{"format": "avro", "schema.registry.url": ft.NewRegistry(t, sr.TypeAvro, schema).URL()}
	rawAvro := ft.Keys{"format": "avro", "format.schema": schema}
	rawProtobuf := ft.Keys{"format": "protobuf", "format.schema": twoMessages, "format.message": "B"}
	for _, c := range []struct {
		keys        ft.Keys
		good, wrong *record.Record
		phrase      string
	}{
		{registered, seven(1, 0), ft.Record("\x00" + apicurioID + "\x0e"), "format.framing=apicurio"},
		{registered, seven(1, 0), singleObject(t, `"int"`, 7), "format.framing=single-object"},
		{registered, seven(1, 0), ft.Record("\x0e"), "format.framing=raw"},
		{rawAvro, ft.Record("\x0e"), ft.Record("\x04ab"), "format.schema"},
		{rawAvro, ft.Record("\x0e"), seven(1, 0), "format.framing=registry"},
		{rawProtobuf, ft.Record("\x08\x07"), ft.Record("\x0a\x01x"), "another schema"},
		{ft.Keys{"format": "json"}, ft.Record(`{"id":7}`), seven(1, 0), "schema.registry.url"},
		{ft.Keys{"format": "json"}, ft.Record(`{"id":7}`), ft.Record("\x08\x07"), "set format"},
		{ft.Keys{"format": "json"}, ft.Record(`{"id":7}`), ft.Record("\x1f\x8b\x08\x00"), "set format"},
		{ft.Keys{"format": "connect-json"}, ft.Record(`{"schema":null,"payload":{"id":7}}`), ft.Record(`{"id":7}`),
			"format=json"},
		{ft.Keys{"format": "csv", "format.columns": "id"}, ft.Record("7"), seven(1, 0), "schema.registry.url"},
	} {
		l := ft.NewLoader(t, "id Int32", c.keys)
		l.Add(ft.Record([]byte(nil)))
		wantFailure(t, l, c.wrong, c.phrase)
		err := l.Try(c.wrong)
		_, unconfirmed := errors.AsType[*format.UnconfirmedError](err)
		if !unconfirmed || fault.KindOf(format.AsConfirmed(err)) != fault.BadRecord {
			t.Errorf("%v does not hold the record's own fault", err)
		}
		l.Add(c.good, c.good)
		l.Refuse(c.wrong)
		wantFailure(t, l, ft.Record(glue), "AWS Glue")
		elsewhere := c.wrong.Clone()
		elsewhere.Partition.Topic = "u"
		wantFailure(t, l, &elsewhere, "topic u")
		l.Want("SELECT * FROM t", "7", "7")
	}
}
