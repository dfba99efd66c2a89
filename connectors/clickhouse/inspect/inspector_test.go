package inspect_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// BenchmarkInspect gives the time of an inspection as a multiple of that of SELECT 1.
func BenchmarkInspect(b *testing.B) {
	for _, others := range []int{0, 1000} {
		db := chtest.NewDB(b)
		db.Exec("CREATE TABLE t (id UInt64)"+rig.ByID,
			fmt.Sprintf("INSERT INTO t SELECT number FROM numbers(%d) SETTINGS max_partitions_per_insert_block = 0", others))
		for i := range others {
			db.Exec(fmt.Sprintf("CREATE TABLE other%d (id UInt64) ENGINE = Null", i))
		}
		c, name := clickhouse.Open(clickhouse.Options{URLs: []string{db.URL}}), dbname.Table{Database: db.Name, Name: "t"}
		b.Cleanup(c.Close)
		_, err := c.InspectNow(b.Context(), name)
		testbed.Must(b, err)
		b.Run(fmt.Sprint(others, " parts and tables"), func(b *testing.B) {
			var inspections, peers time.Duration
			for b.Loop() {
				began := time.Now()
				_, err := c.InspectNow(b.Context(), name)
				testbed.Must(b, err)
				inspected := time.Now()
				_, err = c.Servers()[0].Query(b.Context(), "SELECT ['1']")
				testbed.Must(b, err)
				inspections, peers = inspections+inspected.Sub(began), peers+time.Since(inspected)
			}
			b.ReportMetric(float64(inspections)/float64(peers), "x-select-1")
		})
	}
}

func TestManyTablesCostFewQueries(t *testing.T) {
	db := chtest.NewDB(t)
	var names []dbname.Table
	for i := range 6 {
		names = append(names, dbname.Table{Database: db.Name, Name: fmt.Sprint("t", i)})
		db.Exec("CREATE TABLE " + names[i].Name + " (id UInt64)" + rig.Plain)
	}
	// A server that has just started is asked until it is old enough.
	_, err := rig.New(t, db, clickhouse.Options{}).InspectNow(t.Context(), names[0])
	testbed.Must(t, err)
	counter := rig.NewBalancer(t, db.URL)
	r := rig.New(t, db, clickhouse.Options{URLs: []string{counter.URL}})
	costs := func(what string, want int64, do func()) {
		t.Helper()
		counter.Requests.Store(0)
		do()
		if counter.Requests.Load() != want {
			t.Errorf("%s took %d queries, want %d", what, counter.Requests.Load(), want)
		}
	}
	tables := map[int]*column.Table{}
	for i, name := range names {
		want := int64(1)
		if i == 0 {
			want = 2 + inspect.BalancerProbes - 1 + 2 // the table, the address and the release
		}
		costs("the first inspection of "+name.Name, want, func() { tables[i], err = r.Table(t.Context(), name) })
		testbed.Must(t, err)
	}

	db.Exec("INSERT INTO t1 VALUES (1)", "ALTER TABLE t2 ADD COLUMN n UInt8")
	since := time.Now()
	costs("a refresh", 1, func() { r.Refresh(t.Context(), names, since) })
	for i, name := range names {
		s, began := r.Cached(name)
		if !began.After(since) || (s.Dedup.Tables[0].Count > 0) != (i == 1) || (s.Table != tables[i]) != (i == 2) {
			t.Errorf("after a refresh, %s has the state %+v", name, s)
		}
	}

	db.Exec("DROP TABLE t0", "CREATE TABLE kept (id UInt64)"+rig.Plain,
		"CREATE MATERIALIZED VIEW v TO kept AS SELECT id FROM t1",
		"ALTER TABLE t2 MODIFY SETTING non_replicated_deduplication_window = 0")
	r.Refresh(t.Context(), names, time.Now())
	_, err = r.Inspect(t.Context(), names[0], time.Time{})
	rig.WantIs(t, err, column.ErrNoTable)
	if state, err := r.Inspect(t.Context(), names[1], time.Time{}); err != nil || len(state.Dedup.Tables) != 2 {
		t.Errorf("with a new view: %+v, %v", state.Dedup, err)
	}
	_, err = r.Inspect(t.Context(), names[2], time.Time{})
	rig.WantError(t, err, fault.Setup, "deduplication_window")
}

func TestClientsShareWhatTheyKnowOfAServer(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	counter := rig.NewBalancer(t, db.URL)
	opts := clickhouse.Options{URLs: []string{counter.URL}, User: "default", Servers: &clickhouse.Servers{}}
	rig.New(t, db, opts).State()
	counter.Requests.Store(0)
	rig.New(t, db, opts).State()
	if counter.Requests.Load() != 1 {
		t.Errorf("the second client's first inspection took %d queries", counter.Requests.Load())
	}

	if err := rig.New(t, db, opts).Ping(t.Context()); err != nil || counter.Requests.Load() != 2 {
		t.Errorf("a ping took %d queries: %v", counter.Requests.Load()-1, err)
	}
	wrong := opts
	wrong.Password = "wrong"
	err := rig.New(t, db, wrong).Ping(t.Context())
	rig.WantError(t, err, fault.Setup, "password")
	if strings.Contains(err.Error(), "clickhouse.settings") || counter.Requests.Load() != 3 {
		t.Errorf("a wrong password was tried %d times, and gave: %v", counter.Requests.Load()-2, err)
	}

	opts.Settings = map[string]string{"no_such_setting": "1"}
	other := rig.New(t, db, opts)
	_, err = other.InspectNow(t.Context(), other.Name)
	rig.WantError(t, err, fault.Setup, "no_such_setting")
}

func TestAnInspectionIsOneQueryAndShared(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64, n UInt8 DEFAULT 1)"+rig.Plain,
		"CREATE MATERIALIZED VIEW v"+rig.Plain+" AS SELECT id FROM t")
	front := rig.NewBalancer(t, db.URL)
	r := rig.New(t, db, clickhouse.Options{URLs: []string{front.URL}})
	r.State()
	before, since := front.Requests.Load(), time.Now()
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			if _, err := r.Inspect(t.Context(), r.Name, since); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if n := front.Requests.Load() - before; n < 1 || n > 1+int64(time.Since(since)/inspect.MaxStateAge) {
		t.Errorf("20 inspections took %d queries", n)
	}
}
