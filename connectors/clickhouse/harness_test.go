package clickhouse

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const (
	plain = " ENGINE = MergeTree ORDER BY tuple() " + chtest.Window
	// byID has a partition for each id.
	byID = " ENGINE = MergeTree PARTITION BY id ORDER BY tuple() " + chtest.Window
)

// rig is a client for the table t of a database.
type rig struct {
	*Client
	t    *testing.T
	db   *chtest.DB
	name dbname.Table
}

func newRig(t *testing.T, db *chtest.DB, opts Options) *rig {
	if opts.URLs == nil {
		opts.URLs = []string{db.URL}
	}
	r := &rig{Client: Open(opts), t: t, db: db, name: dbname.Table{Database: db.Name, Name: "t"}}
	t.Cleanup(r.Close)
	return r
}

func setUp(t *testing.T, statements ...string) *rig {
	db := chtest.NewDB(t)
	db.AnyType().Exec(statements...)
	return newRig(t, db, Options{})
}

func (r *rig) look() TableState {
	r.t.Helper()
	look, err := r.InspectNow(r.t.Context(), r.name)
	testbed.Must(r.t, err)
	return look
}

func (r *rig) problems() error {
	_, problems := r.Preflight(r.t.Context(), r.name)
	return errors.Join(problems...)
}

// encoded has the server encode a query's result.
func (r *rig) encoded(format, query string) column.Body {
	r.t.Helper()
	data, err := r.endpoints[0].exec(r.t.Context(), query+" SETTINGS max_block_size = 10000000 FORMAT "+format)
	testbed.Must(r.t, err)
	body := column.Body{Format: format, Parts: [][]byte{data}}
	rows, err := r.endpoints[0].query(r.t.Context(), "SELECT [toString(count())] FROM ("+query+")")
	testbed.Must(r.t, err)
	body.Rows = int(number(rows[0][0]))
	for _, line := range r.db.Lines("DESCRIBE (" + query + ")") {
		fields := strings.Split(line, "\t")
		body.Columns = append(body.Columns, column.Def{Name: fields[0], Type: fields[1]})
	}
	return body
}

// ids is a Native block of one column, id UInt64.
func ids(from, to int) column.Body {
	data := append(binary.AppendUvarint([]byte{1}, uint64(to-from)), "\x02id\x06UInt64"...)
	for id := from; id < to; id++ {
		data = binary.LittleEndian.AppendUint64(data, uint64(id))
	}
	return column.Body{Format: column.Native, Columns: []column.Def{{Name: "id", Type: "UInt64"}}, Rows: to - from, Parts: [][]byte{data}}
}

func (r *rig) send(look TableState, token string, body column.Body) (Outcome, error) {
	return r.Insert(r.t.Context(), Insert{State: look, Token: r.db.Name + token, Body: body, Fence: func(context.Context) error { return nil }})
}

func (r *rig) land(token string, body column.Body) {
	r.t.Helper()
	if outcome, err := r.send(r.look(), token, body); outcome != Landed || err != nil {
		r.t.Fatalf("insert: %v, %v", outcome, err)
	}
}

// fails sends a block that must not be acknowledged.
func (r *rig) fails(look TableState, body column.Body, want Outcome, kind fault.Kind, texts ...string) error {
	r.t.Helper()
	outcome, err := r.send(look, "a", body)
	if outcome != want {
		r.t.Fatalf("outcome is %v, want %v: %v", outcome, want, err)
	}
	wantError(r.t, err, kind, texts...)
	return err
}

func (r *rig) want(query, want string) {
	r.t.Helper()
	if got := r.db.Text(query); got != want {
		r.t.Fatalf("%s\n got %q\nwant %q", query, got, want)
	}
}

func wantError(t *testing.T, err error, kind fault.Kind, texts ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind {
		t.Fatalf("got %v of kind %d, want an error of kind %d", err, fault.KindOf(err), kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q is not in: %v", text, err)
		}
	}
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}
