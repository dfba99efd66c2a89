package clickhouse_test

import (
	"fmt"
	"sync"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// asManyWorkers runs do as several workers would, each with a client of its own.
func asManyWorkers(t *testing.T, dbs []*chtest.DB, do func(worker int, r *rig.Rig) error) {
	var all sync.WaitGroup
	for worker := range 6 {
		r := rig.New(t, dbs[worker%len(dbs)], clickhouse.Options{})
		all.Go(func() {
			// A transient fault is tried again, as a task would.
			err := do(worker, r)
			for tries := 0; err != nil && fault.KindOf(err) == fault.Transient && tries < 1000; tries++ {
				err = do(worker, r)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestCreateMakesATableThatDeduplicates(t *testing.T) {
	t.Parallel()
	r := rig.SetUp(t)
	columns := []column.Def{{Name: "id", Type: "UInt64"}, {Name: "it's `at`", Type: "DateTime64(3, 'UTC')"},
		{Name: "kind", Type: "Tuple(`a)` Enum8('it\\'s' = -1))"}}
	_, err := r.Table(t.Context(), r.Name)
	rig.WantIs(t, err, column.ErrNoTable)
	asManyWorkers(t, []*chtest.DB{r.DB}, func(_ int, r *rig.Rig) error { return r.Create(t.Context(), r.Name, columns) })
	testbed.Must(t, r.Create(t.Context(), r.Name, columns))
	if table, err := r.Table(t.Context(), r.Name); err != nil || fmt.Sprint(table.Columns) != fmt.Sprint(columns) {
		t.Fatalf("got %+v, %v", table, err)
	}
	r.Land("a", rig.IDs(0, 3))
	r.Land("a", rig.IDs(0, 3))
	r.Want("SELECT count() FROM t", "3")

	types := []string{
		"UInt8, DROP COLUMN id", "UInt8 DEFAULT 1", "Array(UInt8), x Array(UInt8)", "Array(UInt8 /* )",
		"Array(UInt8 -- )", "Array(Int8))", "",
	}
	for _, typ := range types {
		rig.WantError(t, r.Evolve(t.Context(), r.Name, []column.Def{{Name: "x", Type: typ}}), fault.Setup,
			"cannot make a column")
	}
	rig.WantError(t, r.Evolve(t.Context(), r.Name, make([]column.Def, clickhouse.MaxColumns)), fault.Setup,
		"may grow to 1000")
}

func evolveConcurrently(t *testing.T, dbs ...*chtest.DB) {
	asManyWorkers(t, dbs, func(worker int, r *rig.Rig) error {
		return r.Evolve(t.Context(), r.Name, []column.Def{{Name: "id", Type: "UInt8"}, {Name: "shared", Type: "String"},
			{Name: fmt.Sprint("own", worker), Type: "Int8"}})
	})
	for _, db := range dbs {
		r := rig.New(t, db, clickhouse.Options{})
		testbed.Eventually(t, "the table has every column once", func() bool {
			state, err := r.InspectNow(t.Context(), r.Name)
			return err == nil && len(state.Table.Columns) == 8 && state.Table.Columns[0].Type == "UInt64"
		})
	}
}

func TestEvolveByManyWorkers(t *testing.T) {
	evolveConcurrently(t, rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain).DB)
}

func TestEvolveByManyWorkersOnReplicas(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	evolveConcurrently(t, replicas...)
}
