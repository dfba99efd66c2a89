// Package rig is the test fixture of clickhouse and its subpackages: a client for one table on a real server.
package rig

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const (
	// Plain ends the CREATE statement of a table that deduplicates.
	Plain = " ENGINE = MergeTree ORDER BY tuple() " + chtest.Window
	// ByID has a partition for each id.
	ByID = " ENGINE = MergeTree PARTITION BY id ORDER BY tuple() " + chtest.Window
)

// NoWindow ends the CREATE statement of a table that does not deduplicate.
const NoWindow = " ENGINE = MergeTree ORDER BY tuple()"

// Replicated ends the CREATE statement of a replicated table.
const Replicated = " ENGINE = " + chtest.Replicated + " ORDER BY tuple()"

// Rig is a client for the table t of a database.
type Rig struct {
	*clickhouse.Client
	T    *testing.T
	DB   *chtest.DB
	Name dbname.Table
}

// New returns a rig for the database. By default it uses the database's own address.
func New(t *testing.T, db *chtest.DB, opts clickhouse.Options) *Rig {
	if opts.URLs == nil {
		opts.URLs = []string{db.URL}
	}
	r := &Rig{Client: clickhouse.Open(opts), T: t, DB: db, Name: dbname.Table{Database: db.Name, Name: "t"}}
	t.Cleanup(r.Close)
	return r
}

// SetUp runs the statements in a new database, and returns a rig for it.
func SetUp(t *testing.T, statements ...string) *Rig {
	db := chtest.NewDB(t)
	db.AnyType().Exec(statements...)
	return New(t, db, clickhouse.Options{})
}

// State inspects the table now.
func (r *Rig) State() clickhouse.TableState {
	r.T.Helper()
	state, err := r.InspectNow(r.T.Context(), r.Name)
	testbed.Must(r.T, err)
	return state
}

// Problems returns what preflight finds.
func (r *Rig) Problems() error {
	_, problems := r.Preflight(r.T.Context(), r.Name)
	return errors.Join(problems...)
}

// Encoded has the server encode a query's result.
func (r *Rig) Encoded(format, query string) column.Body {
	r.T.Helper()
	var data []byte
	server := r.Servers()[0]
	q := transport.FormatQuery{SQL: query + " SETTINGS max_block_size = 10000000", Format: format}
	err := server.Stream(r.T.Context(), q, func(result io.Reader) (err error) {
		data, err = io.ReadAll(result)
		return err
	})
	testbed.Must(r.T, err)
	body := column.Body{Format: format, Parts: [][]byte{data}}
	rows, err := server.Query(r.T.Context(), "SELECT [toString(count())] FROM ("+query+")")
	testbed.Must(r.T, err)
	body.Rows = int(transport.Int(rows[0][0]))
	for _, line := range r.DB.Lines("DESCRIBE (" + query + ")") {
		fields := strings.Split(line, "\t")
		body.Columns = append(body.Columns, column.Def{Name: fields[0], Type: fields[1]})
	}
	return body
}

// IDs is a Native block of one column, id UInt64.
func IDs(from, to int) column.Body {
	data := append(binary.AppendUvarint([]byte{1}, uint64(to-from)), "\x02id\x06UInt64"...)
	for id := from; id < to; id++ {
		data = binary.LittleEndian.AppendUint64(data, uint64(id))
	}
	columns := []column.Def{{Name: "id", Type: "UInt64"}}
	row := func(index int) column.Body { return IDs(from+index, from+index+1) }
	return column.Body{Format: column.Native, Columns: columns, Rows: to - from, Parts: [][]byte{data}, Row: row}
}

// Send makes one attempt to insert a block.
func (r *Rig) Send(state clickhouse.TableState, token string, body column.Body) (clickhouse.Outcome, error) {
	in := clickhouse.Insert{State: state, Token: r.DB.Name + token, Body: body, Fence: transport.NoFence}
	return r.Insert(r.T.Context(), in)
}

// Land sends a block that must be acknowledged.
func (r *Rig) Land(token string, body column.Body) {
	r.T.Helper()
	if outcome, err := r.Send(r.State(), token, body); outcome != clickhouse.Landed || err != nil {
		r.T.Fatalf("insert: %v, %v", outcome, err)
	}
}

// Fails sends a block that must not be acknowledged.
func (r *Rig) Fails(
	state clickhouse.TableState, body column.Body, want clickhouse.Outcome, kind fault.Kind, texts ...string,
) error {
	r.T.Helper()
	outcome, err := r.Send(state, "a", body)
	if outcome != want {
		r.T.Fatalf("outcome is %v, want %v: %v", outcome, want, err)
	}
	WantError(r.T, err, kind, texts...)
	return err
}

// Want fails the test unless the query gives that text.
func (r *Rig) Want(query, want string) {
	r.T.Helper()
	if got := r.DB.Text(query); got != want {
		r.T.Fatalf("%s\n got %q\nwant %q", query, got, want)
	}
}

// WantRejected checks a dry run. Each of want is a row's number and a constraint's name.
func (r *Rig) WantRejected(body column.Body, want ...string) {
	r.T.Helper()
	rejected, err := r.DryRun(r.T.Context(), r.State(), body)
	testbed.Must(r.T, err)
	var got []string
	for _, row := range rejected {
		WantError(r.T, row.Err, fault.BadRecord)
		got = append(got, fmt.Sprint(row.Row, " ", strings.Split(row.Err.Error(), "`")[1]))
	}
	if !slices.Equal(got, want) {
		r.T.Fatalf("got %q, want %q", got, want)
	}
}

// WantError fails the test unless err is of that kind and contains the texts.
func WantError(t *testing.T, err error, kind fault.Kind, texts ...string) {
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

// WantIs fails the test unless err wraps target.
func WantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

// WantResendCheck checks why a resend is unsafe. An empty reason means that it must be safe.
func WantResendCheck(t *testing.T, then, now clickhouse.DedupState, reason string) {
	t.Helper()
	err := then.CheckResendSafe(now)
	hasOtherReason := err != nil && !strings.Contains(err.Error(), reason)
	if (err == nil) != (reason == "") || hasOtherReason {
		t.Fatalf("got %v, want %q", err, reason)
	}
}
