package inspect_test

import (
	"strings"
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestDedupStateShowsChanges(t *testing.T) {
	const small = " ENGINE = MergeTree PARTITION BY k ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 1000"
	altered := "was altered"
	if !chtest.Shared(t).AtLeast(t, "26.7") {
		altered = "or changed" // Before a comment, these releases put the view's query in brackets.
	}
	for _, c := range []struct{ change, reason string }{
		{"ALTER TABLE t ADD COLUMN n UInt8", ""},
		{"INSERT INTO t (id) VALUES (100); OPTIMIZE TABLE t FINAL; OPTIMIZE TABLE u FINAL", ""},
		{"DROP VIEW v; CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t WHERE id < 100", ""},
		{"ALTER TABLE v MODIFY COMMENT 'c'", altered},
		{"ALTER TABLE v MODIFY QUERY SELECT id + 1 AS id FROM t", "view"},
		{"RENAME TABLE v TO w", "view"},
		{"CREATE TABLE t2 AS t; EXCHANGE TABLES t AND t2", "replaced"},
		{"CREATE TABLE u2 AS u; EXCHANGE TABLES u AND u2", "replaced"},
		{"ALTER TABLE u MODIFY COLUMN k DEFAULT id % 3", "key"},
		{"INSERT INTO u SELECT 100, number FROM numbers(500) SETTINGS max_partitions_per_insert_block = 0", "window"},
	} {
		t.Run(c.change, func(t *testing.T) {
			r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain,
				"CREATE TABLE u (id UInt64, k UInt16 DEFAULT id % 2)"+small,
				"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t WHERE id < 100")
			then := r.State().Dedup
			r.Land("a", rig.IDs(0, 9))
			r.DB.Exec(strings.Split(c.change, "; ")...)
			if strings.HasPrefix(c.change, "DROP VIEW") && !r.DB.AtLeast(t, "25.5") {
				c.reason = "another UUID"
			}
			now := r.State().Dedup
			rig.WantResendCheck(t, then, now, c.reason)
			if then.HasHeadroom(now) == (c.reason == "window") {
				t.Errorf("HasHeadroom is %v", then.HasHeadroom(now))
			}
			if c.reason == "" {
				r.Land("a", rig.IDs(0, 9))
				r.Want("SELECT (SELECT count() FROM t WHERE id < 100), (SELECT count() FROM u)", "9\t9")
			}
		})
	}
}

func TestCrashOfAPlainTableIsInDoubt(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.New(t, chtest.Options{})
	r := rig.New(t, server.NewDB(t), clickhouse.Options{})
	r.DB.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	then := r.State().Dedup
	rig.WantResendCheck(t, then, r.State().Dedup, "")
	r.Land("a", rig.IDs(0, 9))
	server.Kill()
	_, err := r.InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Transient)
	testbed.Must(t, server.Restart(t.Context()))
	rig.WantResendCheck(t, then, r.State().Dedup, "restarted")
}

func TestAnInsertMayLandForAsLongAsTheServerWaitsForIt(t *testing.T) {
	t.Parallel()
	server := chtest.New(t, chtest.Options{
		Profiles: "<patient><http_receive_timeout>600</http_receive_timeout></patient>",
		Users:    "<patient><password/><profile>patient</profile></patient>",
	})
	db := server.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	for user, want := range map[string]time.Duration{"default": 120 * time.Second, "patient": 690 * time.Second} {
		if got := rig.New(t, db, clickhouse.Options{User: user}).State().Dedup.MaxInsertDelay(); got != want {
			t.Errorf("%s: got %s, want %s", user, got, want)
		}
	}
}
