package dryrun_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const (
	plainSource = "CREATE TABLE t (id UInt64)" + rig.Plain
	nullSource  = "CREATE TABLE t (id UInt64) ENGINE = Null"
	plainTarget = "CREATE TABLE u (n Int64)" + rig.Plain
	createView  = "CREATE MATERIALIZED VIEW v TO u AS "
	// emptyAt3 is a number as text, except for id 3.
	emptyAt3   = "if(id = 3, '', toString(id))"
	failingAt3 = createView + "SELECT toInt64(" + emptyAt3 + ") AS n FROM t"
)

func TestAViewRejectsARow(t *testing.T) {
	t.Parallel()
	const passOn = createView + "SELECT id AS n FROM t"
	for name, layout := range map[string][]string{
		"its query":     {plainTarget, failingAt3},
		"its condition": {plainTarget, passOn + " WHERE NOT throwIf(id = 3)"},
		"an aggregate":  {plainTarget, createView + "SELECT sum(toInt64(" + emptyAt3 + ")) AS n FROM t GROUP BY id % 2"},
		"a cast":        {plainTarget, createView + "SELECT " + emptyAt3 + " AS n FROM t"},
		"a NULL":        {plainTarget, createView + "SELECT nullIf(id, 3) AS n FROM t"},
		"a default":     {"CREATE TABLE u (n Int64, q Int8 MATERIALIZED intDiv(1, n - 3))" + rig.Plain, passOn},
		"a constraint":  {"CREATE TABLE u (n Int64, CONSTRAINT c CHECK n != 3)" + rig.Plain, passOn},
		"a key": {
			"CREATE TABLE u (n Int64) ENGINE = MergeTree PARTITION BY intDiv(1, n - 3) ORDER BY n " + chtest.Window, passOn,
		},
		"a chain": {
			plainTarget, "CREATE TABLE middle (s String) ENGINE = Null",
			"CREATE MATERIALIZED VIEW first TO middle AS SELECT " + emptyAt3 + " AS s FROM t",
			createView + "SELECT toInt64(s) AS n FROM middle",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.SetUp(t, append([]string{nullSource}, layout...)...)
			named := "view " + r.DB.Name + ".v rejects"
			_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord, named)

			// After a block has landed, the next is sent without a dry run.
			r = rig.New(t, r.DB, clickhouse.Options{})
			r.Land("first", rig.IDs(10, 11))
			_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord, named)
			_ = r.Fails(r.State(), rig.IDs(3, 4), clickhouse.Untouched, fault.BadRecord, named)
			r.Want("SELECT count() FROM u", "1")
		})
	}
}

func TestAnOmittedColumnIsNoFaultOfTheQuery(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, s String, day Date DEFAULT toDate(s))"+rig.Plain)
	_ = r.Fails(r.State(), rig.IDs(0, 3), clickhouse.Untouched, fault.BadRecord)
	if rejected, err := r.DryRun(t.Context(), r.State(), rig.IDs(0, 100)); len(rejected) != 100 {
		t.Errorf("one dry run names %d of the 100 rows: %v", len(rejected), err)
	}

	r = rig.SetUp(t, "CREATE TABLE t (id UInt64, s String)"+rig.Plain, plainTarget,
		createView+"SELECT toInt64(s) AS n FROM t")
	_ = r.Fails(r.State(), rig.IDs(0, 3), clickhouse.Untouched, fault.Setup, "takes none")
}

func TestABlockIsTriedFirstOnlyWhenARejectionIsLikely(t *testing.T) {
	r := rig.SetUp(t, plainSource, plainTarget, createView+"SELECT id AS n FROM t")
	r.Land("first", rig.IDs(10, 11))
	r.DB.Exec("DROP VIEW v", failingAt3)
	_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord)
	r.Land("second", rig.IDs(11, 12))
	_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord)
	r.Want("SELECT count() FROM t", "2")

	r = rig.New(t, r.DB, clickhouse.Options{})
	r.Land("third", rig.IDs(12, 13))
	rig.WantIs(t, r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Failed, fault.BadRecord), clickhouse.ErrRejectedBehind)
}

func TestOnlyThePathToOneTableIsTried(t *testing.T) {
	r := rig.SetUp(t, plainSource, plainTarget, failingAt3)
	state := r.State()
	for _, table := range state.Graph.StorageNodes() {
		state.Only = new(table.Route())
		rejected, err := r.DryRun(t.Context(), state, rig.IDs(0, 9))
		if fails := len(rejected) > 0 || err != nil; fails != (table.Name.Name == "u") {
			t.Errorf("%s: got %v, %v", table, rejected, err)
		}
	}
}

func TestAViewThatFailsForEveryRowMakesNoBadRecord(t *testing.T) {
	r := rig.SetUp(t, plainSource, plainTarget, "CREATE TABLE side (k UInt64, s String)"+rig.Plain,
		"INSERT INTO side SELECT number, '1' FROM numbers(20)",
		createView+"SELECT toInt64(s) AS n FROM t INNER JOIN side ON id = k")
	r.Land("first", rig.IDs(10, 11))
	r.DB.Exec("TRUNCATE TABLE side", "INSERT INTO side SELECT number, 'x' FROM numbers(20)")
	_ = r.Fails(r.State(), rig.IDs(0, 3), clickhouse.Failed, fault.Setup)

	r = rig.New(t, r.DB, clickhouse.Options{})
	if err := r.Fails(r.State(), rig.IDs(0, 3), clickhouse.Untouched, fault.Setup, "takes none"); !fault.OfRecord(err) {
		t.Error("the records cannot be skipped")
	}
}

func TestADictionaryOfAViewMakesNoBadRecord(t *testing.T) {
	r := rig.SetUp(t, plainSource, plainTarget,
		"CREATE TABLE source (k String, v UInt8)"+rig.Plain, "INSERT INTO source VALUES ('not a number', 1)")
	r.DB.Exec("CREATE DICTIONARY d (k UInt64, v UInt8) PRIMARY KEY k LAYOUT(HASHED()) LIFETIME(0) "+
		"SOURCE(CLICKHOUSE(QUERY 'SELECT toUInt64(k), v FROM "+r.DB.Name+".source'))",
		createView+"SELECT dictGet('"+r.DB.Name+".d', 'v', id) AS n FROM t WHERE id < 5")
	_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Failed, fault.Setup)
}

func TestAViewThatCannotBeTriedStopsNoBlock(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec(plainSource, plainTarget, createView+"SELECT id AS n FROM t")
	address := rig.Rewriting(t, db.URL, "DESCRIBE (", "DESCRIBE ((")
	rig.New(t, db, clickhouse.Options{URLs: []string{address}}).Land("a", rig.IDs(0, 9))
	if got := db.Int("SELECT count() FROM u"); got != 9 {
		t.Errorf("got %d rows", got)
	}
}

func TestAViewOfAShardRejectsARow(t *testing.T) {
	testbed.Slow(t)
	first, _ := rig.NewCluster(t).SetUp(t, "CREATE TABLE part (id UInt64)"+rig.Plain, plainTarget,
		createView+"SELECT intDiv(1, id - 3) AS n FROM part")
	first.DB.Exec(rig.Distributed("t", "two", "id"))
	first.Land("first", rig.IDs(11, 13))
	named := fmt.Sprintf("view %s.v on shard 2", first.DB.Name)
	_ = first.Fails(first.State(), rig.IDs(0, 9), clickhouse.Failed, fault.BadRecord, named)
	_ = first.Fails(first.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord, named)
}

func TestAViewThatHasTakenRowsRejectsALoneRowAfterARestart(t *testing.T) {
	t.Parallel()
	r := rig.SetUp(t, nullSource, plainTarget, failingAt3)
	testbed.Eventually(t, "the view is a second old", func() bool {
		return r.DB.Int("SELECT max(metadata_modification_time) < now() FROM system.tables "+
			"WHERE database = currentDatabase()") == 1
	})
	r.Land("first", rig.IDs(10, 11))
	r = rig.New(t, r.DB, clickhouse.Options{})
	_ = r.Fails(r.State(), rig.IDs(3, 4), clickhouse.Untouched, fault.BadRecord)

	r.DB.Exec("ALTER TABLE v MODIFY QUERY SELECT toInt64(concat('x', toString(id))) AS n FROM t", "OPTIMIZE TABLE u")
	r = rig.New(t, r.DB, clickhouse.Options{})
	_ = r.Fails(r.State(), rig.IDs(3, 4), clickhouse.Untouched, fault.Setup, "takes none")
}
