package clickhouse

import (
	"fmt"
	"sync"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// together runs do as several workers would, each with a client of its own.
func together(t *testing.T, dbs []*chtest.DB, do func(worker int, r *rig) error) {
	var all sync.WaitGroup
	for worker := range 6 {
		r := newRig(t, dbs[worker%len(dbs)], Options{})
		all.Go(func() {
			// A passing fault is tried again, as a task would.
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
	r := setUp(t)
	columns := []column.Def{{Name: "id", Type: "UInt64"}, {Name: "it's `at`", Type: "DateTime64(3, 'UTC')"},
		{Name: "kind", Type: "Tuple(`a)` Enum8('it\\'s' = -1))"}}
	_, err := r.Table(t.Context(), r.name)
	wantIs(t, err, column.ErrNoTable)
	together(t, []*chtest.DB{r.db}, func(_ int, r *rig) error { return r.Create(t.Context(), r.name, columns) })
	testbed.Must(t, r.Create(t.Context(), r.name, columns))
	if table, err := r.Table(t.Context(), r.name); err != nil || fmt.Sprint(table.Columns) != fmt.Sprint(columns) {
		t.Fatalf("got %+v, %v", table, err)
	}
	r.land("a", ids(0, 3))
	r.land("a", ids(0, 3))
	r.want("SELECT count() FROM t", "3")

	for _, typ := range []string{"UInt8, DROP COLUMN id", "UInt8 DEFAULT 1", "Array(UInt8), x Array(UInt8)", "Array(UInt8 /* )", "Array(UInt8 -- )", "Array(Int8))", ""} {
		wantError(t, r.Evolve(t.Context(), r.name, []column.Def{{Name: "x", Type: typ}}), fault.Setup, "cannot make a column")
	}
	wantError(t, r.Evolve(t.Context(), r.name, make([]column.Def, mostColumns)), fault.Setup, "may grow to 1000")
}

func evolveTogether(t *testing.T, dbs ...*chtest.DB) {
	together(t, dbs, func(worker int, r *rig) error {
		return r.Evolve(t.Context(), r.name, []column.Def{{Name: "id", Type: "UInt8"}, {Name: "shared", Type: "String"}, {Name: fmt.Sprint("own", worker), Type: "Int8"}})
	})
	for _, db := range dbs {
		r := newRig(t, db, Options{})
		testbed.Eventually(t, "the table has every column once", func() bool {
			look, err := r.InspectNow(t.Context(), r.name)
			return err == nil && len(look.Table.Columns) == 8 && look.Table.Columns[0].Type == "UInt64"
		})
	}
}

func TestEvolveByManyWorkers(t *testing.T) {
	evolveTogether(t, setUp(t, "CREATE TABLE t (id UInt64)"+plain).db)
}

func TestEvolveByManyWorkersOnReplicas(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + replicated)
	evolveTogether(t, replicas...)
}
