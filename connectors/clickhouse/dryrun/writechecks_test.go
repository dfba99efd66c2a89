package dryrun_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/fault"
	"millrace/internal/testbed/chtest"
)

func TestRowsThatOnlyWritingAPartWouldRefuse(t *testing.T) {
	const text = "id UInt64, s String DEFAULT if(id = 7, 'x', '20300101')"
	for name, c := range map[string]struct{ columns, engine, rest string }{
		"sorting key": {text, "MergeTree", "ORDER BY (id, toUInt32(s))"},
		"index":       {text + ", INDEX i toUInt32(s) TYPE minmax", "MergeTree", "ORDER BY id"},
		"projection": {
			text + ", PROJECTION p (SELECT id, sum(toUInt32(s)), toUInt8OrZero(max(s)) GROUP BY id)", "MergeTree",
			"ORDER BY id",
		},
		"TTL":        {text, "MergeTree", "ORDER BY id TTL toDate(s) + INTERVAL 50 YEAR"},
		"column TTL": {text + ", z UInt8 TTL toDate(s) + INTERVAL 50 YEAR", "MergeTree", "ORDER BY id"},
		"sign":       {"id UInt64, sign Int8 DEFAULT id != 7", "CollapsingMergeTree(sign)", "ORDER BY id"},
		"is_deleted": {"id UInt64, v UInt8, d UInt8 DEFAULT 2 * (id = 7)", "ReplacingMergeTree(v, d)", "ORDER BY id"},
		"vector": {
			"id UInt64, v Array(Float32) DEFAULT if(id = 7, [1], [1, 2]), " +
				"INDEX i v TYPE vector_similarity('hnsw', 'L2Distance', 2)",
			"MergeTree", "ORDER BY id",
		},
		"Nested": {
			"id UInt64, `n.a` Array(UInt8) DEFAULT if(id = 7, [1, 2], [1]), `n.b` Array(UInt8) DEFAULT [1]", "MergeTree",
			"ORDER BY id",
		},
	} {
		for _, partitions := range []string{"", "PARTITION BY intDiv(id, 3)"} {
			t.Run(name+" "+partitions, func(t *testing.T) {
				if name == "vector" {
					chtest.Shared(t).Needs(t, "26.7", "chDB's vector index")
				}
				r := rig.SetUp(t, fmt.Sprintf("CREATE TABLE t (%s) ENGINE = %s %s %s SETTINGS "+
					"non_replicated_deduplication_window = 1000",
					c.columns, c.engine, partitions, c.rest))
				_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord)
				r.Want("SELECT count() FROM t", "0")
				r.Land("good", rig.IDs(0, 7))
				r.Want("SELECT count() FROM t", "7")
			})
		}
	}
}

func TestAGuardedConversionRefusesNoRow(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, s String, INDEX i if(s = '', 0, toUInt32(s)) TYPE minmax, "+
		"INDEX j (s != '' AND toUInt32(s) > 1) TYPE minmax) "+
		"ENGINE = MergeTree PARTITION BY id ORDER BY toUInt32OrZero(s) SETTINGS non_replicated_deduplication_window = 1000")
	r.WantRejected(rig.IDs(0, 2))
}

func TestANewIndexIsANewDefinition(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, s String)"+rig.Plain)
	before := r.State().Dedup
	r.DB.Exec("ALTER TABLE t ADD INDEX i toUInt32(s) TYPE minmax")
	if before.SameDefinition(r.State().Dedup) {
		t.Error("a refusal by the index would be taken for one of earlier attempts too")
	}
}
