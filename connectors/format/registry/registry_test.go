package registry_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/avro"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
	"millrace/internal/testbed"
)

const schema = `{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}`

func seven(id byte, offset int64) *record.Record {
	rec := ft.Record(ft.Framed(id, "\x0e"))
	rec.Offset = offset
	return rec
}

func open(t *testing.T, urls ...string) format.Format {
	f, err := avro.Registered(registry.Options{URLs: urls}, registry.Framing{}, "")
	testbed.Must(t, err)
	return f
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestLoginTLSAndPath(t *testing.T) {
	fake := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("loader:s3cret"))))
	defer fake.Close()
	fake.SeedSchema("t-value", 1, 1, sr.Schema{Schema: schema})
	server := httptest.NewUnstartedServer(http.StripPrefix("/apis/v7", fake.Handler()))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	address := server.URL + "/apis/v7/"
	for _, c := range []struct{ url, user, password, ca, cause string }{
		{address, "loader", "s3cret", ca, ""},
		{strings.Replace(address, "//", "//loader:s3cret@", 1), "", "", ca, ""},
		{address, "loader", "s3cret2", ca, "schema.registry.user"},
		{address, "loader", "s3cret", "", "schema.registry.tls"},
		{server.URL, "loader", "s3cret", ca, "scheme and path"},
		{strings.Replace(address, "https", "http", 1), "loader", "s3cret", "", "scheme and path"},
		{strings.Replace(fake.URL(), "http", "https", 1), "loader", "s3cret", "", "does not speak TLS"},
	} {
		config, err := ft.Parse(ft.Keys{"format": "avro", "schema.registry.url": c.url, "schema.registry.user": c.user,
			"schema.registry.password": c.password, "schema.registry.tls.ca": c.ca})
		testbed.Must(t, err)
		columns, err := config.Mapper.Suggest(t.Context(), []record.Record{*seven(1, 0)})
		switch text := fmt.Sprint(err); {
		case c.cause == "" && (len(columns) != 1 || columns[0].Type != "Int32"):
			t.Errorf("%s: got %v, %v", c.url, columns, err)
		case c.cause != "" && (fault.KindOf(err) != fault.Setup || !strings.Contains(text, c.cause) ||
			strings.Contains(text, "s3cret")):
			t.Errorf("%s: got %v, want a setup fault with %q", c.url, err, c.cause)
		}
	}
}

func TestToken(t *testing.T) {
	fake := srfake.New(srfake.WithAuth("Bearer abc"))
	defer fake.Close()
	fake.SeedSchema("t-value", 1, 1, sr.Schema{Schema: schema})
	l := ft.NewLoader(t, "id Int32", ft.Keys{"format": "avro", "schema.registry.url": fake.URL(),
		"schema.registry.token": "abc"})
	l.Add(seven(1, 0))
	l.Want("SELECT id FROM t", "7")
}

func TestAnOutageIsTransient(t *testing.T) {
	fake := ft.NewRegistry(t, sr.TypeAvro, schema, `"int"`)
	proxy := testbed.NewProxy(t, strings.TrimPrefix(fake.URL(), "http://"))
	d := open(t, "http://"+proxy.Addr).NewDecoder()
	ft.WantRows(t, d, seven(1, 0), `{"id":7}`)
	proxy.Cut()
	ft.WantFault(t, d, seven(2, 1), fault.Transient, "cannot reach")
	ft.WantRows(t, d, seven(1, 0), `{"id":7}`)
	ft.WantRows(t, open(t, "http://"+proxy.Addr, fake.URL()).NewDecoder(), seven(1, 0), `{"id":7}`)
	proxy.Restore()
	testbed.Eventually(t, "the schema is fetched", func() bool {
		rows, _ := ft.Rows(t.Context(), d, seven(2, 1))
		return rows == "7"
	})
}

func TestRepliesNeverMakeBadRecords(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		kind   fault.Kind
	}{
		{503, "", fault.Transient},
		{429, "", fault.Transient},
		{403, "", fault.Setup},
		{302, "", fault.Setup},
		{404, `{"error_code":404}`, fault.Setup},
		{200, "<html>", fault.Setup},
		{200, "{}", fault.Setup},
		{200, `{"schema":"{"}`, fault.Setup},
		{200, `{"schema":"` + strings.Repeat(" ", 17<<20), fault.Setup},
	} {
		fake := ft.NewRegistry(t, sr.TypeAvro, schema)
		d := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/schemas/ids/2" {
				fake.Handler().ServeHTTP(w, r)
				return
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})).NewDecoder()
		ft.WantRows(t, d, seven(1, 0), `{"id":7}`)
		ft.WantFault(t, d, seven(2, 1), c.kind, "schema registry")
	}
}

func TestUnknownIDs(t *testing.T) {
	fake := ft.NewRegistry(t, sr.TypeAvro, schema)
	fake.SeedSchema("other", 1, 2, sr.Schema{Schema: "message M {}", Type: sr.TypeProtobuf})
	d := open(t, fake.URL()).NewDecoder()
	ft.WantFault(t, d, seven(99, 0), fault.Setup, "no schema 99", "schema.registry.url")
	ft.WantFault(t, d, seven(2, 0), fault.Setup, "format=protobuf")
	ft.WantRows(t, d, seven(1, 1), `{"id":7}`)
	for range 20 { // asking again about one record does not make a run
		ft.WantFault(t, d, seven(99, 2), fault.BadRecord, "no schema 99")
	}
	for offset := range int64(9) {
		ft.WantFault(t, d, seven(99, 3+offset), fault.BadRecord, "no schema 99")
	}
	ft.WantFault(t, d, seven(99, 12), fault.Setup, "no schema 99")
	elsewhere := seven(99, 0)
	elsewhere.Partition.Topic = "u"
	ft.WantRows(t, d, seven(1, 13), `{"id":7}`)
	ft.WantFault(t, d, elsewhere, fault.Setup, "topic u")
	ft.WantFault(t, d, seven(99, 14), fault.BadRecord)
}

func TestAnotherRegistrysSchemaUnderTheSameID(t *testing.T) {
	fake := ft.NewRegistry(t, sr.TypeAvro, `"double"`)
	fake.SeedSchema("payments-value", 1, 2, sr.Schema{Schema: `"string"`})
	fake.SeedSchema("shop.NamedAfterItsRecord", 1, 3, sr.Schema{Schema: `"float"`})
	d := open(t, fake.URL()).NewDecoder()
	ft.WantFault(t, d, seven(2, 0), fault.Setup, "payments-value")
	refusing := format.Builder{Row: func(*format.Value) error { return fault.Badf("no field feeds a column") }}
	if err := d.Decode(t.Context(), ft.Record(ft.Framed(2, "\x02a")), &refusing); fault.KindOf(err) != fault.Setup {
		t.Errorf("a row that happens to decode: got %v", err)
	}
	ft.WantFault(t, d, seven(1, 0), fault.BadRecord, "malformed Avro")
	ft.WantFault(t, d, seven(3, 0), fault.BadRecord, "malformed Avro")
	ft.WantRows(t, d, ft.Record(ft.Framed(2, "\x02a")), `"a"`)
	ft.WantFault(t, d, seven(2, 0), fault.BadRecord, "malformed Avro")
}

func TestOneFetchServesAllEvenFromASlowReplica(t *testing.T) {
	fake := ft.NewRegistry(t, sr.TypeAvro, schema)
	var asked atomic.Int32
	f := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/schemas/ids/1" && asked.Add(1) == 1 {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
			return
		}
		fake.Handler().ServeHTTP(w, r)
	}))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ft.Rows(ended, f.NewDecoder(), seven(1, 0)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	var decoders sync.WaitGroup
	for range 8 {
		decoders.Go(func() { ft.WantRows(t, f.NewDecoder(), seven(1, 0), `{"id":7}`) })
	}
	if decoders.Wait(); asked.Load() != 2 {
		t.Errorf("the registry was asked %d times", asked.Load())
	}
}

func TestFramedJSON(t *testing.T) {
	l := ft.NewLoader(t, "id Int32", ft.Keys{"format": "json"})
	l.Add(ft.Record(ft.Framed(3, `{"id":1}`)), ft.Record(`{"id":2}`))
	l.Refuse(seven(1, 0), "schema.registry.url")
	l.Want("SELECT id FROM t ORDER BY id", "1", "2")
}
