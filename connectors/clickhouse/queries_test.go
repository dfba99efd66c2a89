package clickhouse

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestManyTablesCostFewQueries(t *testing.T) {
	db := chtest.NewDB(t)
	var names []dbname.Table
	for i := range 6 {
		names = append(names, dbname.Table{Database: db.Name, Name: fmt.Sprint("t", i)})
		db.Exec("CREATE TABLE " + names[i].Name + " (id UInt64)" + plain)
	}
	// A server that has just started is asked until it is old enough.
	_, err := newRig(t, db, Options{}).InspectNow(t.Context(), names[0])
	testbed.Must(t, err)
	counter := newFront(t, db.URL)
	r := newRig(t, db, Options{URLs: []string{counter.URL}})
	costs := func(what string, want int64, do func()) {
		t.Helper()
		counter.requests.Store(0)
		if do(); counter.requests.Load() != want {
			t.Errorf("%s took %d queries, want %d", what, counter.requests.Load(), want)
		}
	}
	tables := map[int]*column.Table{}
	for i, name := range names {
		want := int64(1)
		if i == 0 {
			want = 2 + balancerProbes - 1 + 2 // the table, the address and the release
		}
		costs("the first look at "+name.Name, want, func() { tables[i], err = r.Table(t.Context(), name) })
		testbed.Must(t, err)
	}

	db.Exec("INSERT INTO t1 VALUES (1)", "ALTER TABLE t2 ADD COLUMN n UInt8")
	since := time.Now()
	costs("a refresh", 1, func() { r.Refresh(t.Context(), names, since) })
	for i, name := range names {
		s := r.target(name).latest.Load()
		if !s.began.After(since) || (s.look.Dedup.Tables[0].Count > 0) != (i == 1) || (s.look.Table != tables[i]) != (i == 2) {
			t.Errorf("after a refresh, %s has the look %+v", name, s)
		}
	}

	db.Exec("DROP TABLE t0", "CREATE TABLE kept (id UInt64)"+plain, "CREATE MATERIALIZED VIEW v TO kept AS SELECT id FROM t1",
		"ALTER TABLE t2 MODIFY SETTING non_replicated_deduplication_window = 0")
	r.Refresh(t.Context(), names, time.Now())
	_, err = r.Inspect(t.Context(), names[0], time.Time{})
	wantIs(t, err, column.ErrNoTable)
	if look, err := r.Inspect(t.Context(), names[1], time.Time{}); err != nil || len(look.Dedup.Tables) != 2 {
		t.Errorf("with a new view: %+v, %v", look.Dedup, err)
	}
	_, err = r.Inspect(t.Context(), names[2], time.Time{})
	wantError(t, err, fault.Setup, "deduplication_window")
}

func TestClientsShareWhatTheyKnowOfAServer(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + plain)
	counter := newFront(t, db.URL)
	opts := Options{URLs: []string{counter.URL}, User: "default", Servers: &Servers{}}
	newRig(t, db, opts).look()
	counter.requests.Store(0)
	if newRig(t, db, opts).look(); counter.requests.Load() != 1 {
		t.Errorf("the second client's first look took %d queries", counter.requests.Load())
	}

	if err := newRig(t, db, opts).Ping(t.Context()); err != nil || counter.requests.Load() != 2 {
		t.Errorf("a ping took %d queries: %v", counter.requests.Load()-1, err)
	}
	wrong := opts
	wrong.Password = "wrong"
	err := newRig(t, db, wrong).Ping(t.Context())
	if wantError(t, err, fault.Setup, "password"); strings.Contains(err.Error(), "clickhouse.settings") || counter.requests.Load() != 3 {
		t.Errorf("a wrong password was tried %d times, and gave: %v", counter.requests.Load()-2, err)
	}

	opts.Settings = map[string]string{"no_such_setting": "1"}
	other := newRig(t, db, opts)
	_, err = other.InspectNow(t.Context(), other.name)
	wantError(t, err, fault.Setup, "no_such_setting")
}
