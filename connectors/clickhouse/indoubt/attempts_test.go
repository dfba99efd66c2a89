package indoubt_test

import (
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func TestTheQueryLogAndDiagnosticSQL(t *testing.T) {
	testbed.Slow(t)
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, _topic String DEFAULT 'it''s', _partition UInt32, "+
		"_offset UInt64 DEFAULT id, CONSTRAINT c CHECK id < 50)"+rig.Plain)
	state := r.State()
	r.Land("landed", rig.IDs(0, 9))
	_ = r.Fails(state, rig.IDs(50, 51), clickhouse.Untouched, fault.BadRecord)
	// What a crash leaves: a token that the table remembers, though our insert wrote nothing.
	r.DB.Exec("INSERT INTO t (id) SETTINGS insert_deduplication_token = '" + r.DB.Name + "dropped' VALUES (20)")
	r.Land("dropped", rig.IDs(30, 31))
	testbed.Eventually(t, "the log has the inserts", func() bool {
		r.DB.Exec("SYSTEM FLUSH LOGS")
		return r.DB.Int("SELECT count() FROM system.query_log WHERE type != 'QueryStart' AND query_id LIKE 'millrace-"+
			r.DB.Name+"%'") == 3
	})
	for token, want := range map[string]clickhouse.Attempts{
		"landed":  {Finished: true, WroteAll: true, Outlived: true, Over: true, NoneRunning: true},
		"a":       {Outlived: true, Over: true, NoneRunning: true},
		"dropped": {Finished: true, Outlived: true, Over: true, NoneRunning: true},
		"never":   {NoneRunning: true},
	} {
		block := indoubt.Block{Token: r.DB.Name + token, Since: state.Dedup, Inserts: 1}
		if got := r.ReadAttempts(t.Context(), r.State(), block); got != want {
			t.Errorf("%s: got %+v", token, got)
		}
		if block.Inserts++; r.ReadAttempts(t.Context(), r.State(), block).Over {
			t.Errorf("%s: an insert that is not in the log counts as over", token)
		}
	}

	ranges := []topic.Range{
		{Partition: topic.Partition{Topic: "it's"}, From: 2, To: 5},
		{Partition: topic.Partition{Topic: "other"}, From: 0, To: 9},
	}
	origin := &column.Origin{Topic: "_topic", Partition: "_partition", Offset: "_offset"}
	advice := clickhouse.DiagnosticSQL(r.Name, origin, r.DB.Name+"landed", state.Dedup, ranges)
	r.Want(advice[len(advice)-1], "it's\t0\t3\t2\t4")
	for _, sql := range clickhouse.DiagnosticSQL(r.Name, nil, r.DB.Name+"landed", state.Dedup, ranges) {
		if r.DB.Text(sql) == "" {
			t.Errorf("no rows from %s", sql)
		}
	}
}

func TestALogWithoutCountersDoesNotShowThatAnInsertWroteAll(t *testing.T) {
	db := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain).DB
	r := rig.New(t, db, clickhouse.Options{Settings: map[string]string{"log_profile_events": "0"}})
	block := indoubt.Block{Token: db.Name + "a", Since: r.State().Dedup, Inserts: 1}
	r.Land("a", rig.IDs(0, 9))
	testbed.Eventually(t, "the log has the insert", func() bool {
		return r.ReadAttempts(t.Context(), r.State(), block).Finished
	})
	if r.ReadAttempts(t.Context(), r.State(), block).WroteAll {
		t.Error("the table may have dropped the block")
	}
}
