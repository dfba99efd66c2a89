package clickhouse

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/topic"
)

func TestWitnessIsStoredAsBefore(t *testing.T) {
	const stored = `{"time":"2026-01-02T03:04:05.006Z","unproven":true,"definition":"d","queries":"q","shards":"s","keys":"k","stores":[` +
		`{"name":"db.t","uuid":"u","server":"h","shared":"p","release":"26.7","count":1,"window":2,"seconds":3,"clock":4,"uptime":5}],` +
		`"views":[{"name":"db.v","copy":"c","version":"n","altered":true}]}`
	want := DedupState{Time: time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC), Unproven: true, Definition: "d", Queries: "q", Shards: "s", Keys: "k",
		Tables: []StorageTable{{Name: "db.t", UUID: "u", Server: "h", Shared: "p", Release: "26.7", Count: 1, Window: 2, Seconds: 3, Clock: 4, Uptime: 5}},
		Views:  []View{{Name: "db.v", Copy: "c", Version: "n", Altered: true}}}
	var got DedupState
	testbed.Must(t, json.Unmarshal([]byte(stored), &got))
	if text, _ := json.Marshal(want); string(text) != stored || !reflect.DeepEqual(got, want) {
		t.Errorf("wrote %s\nread %+v", text, got)
	}
	if got := digest("a", "bc"); got != "5310a58788781ab2" {
		t.Errorf("the digest is now %s", got)
	}
	var picked []int64
	for _, token := range strings.Split("abcdefgh", "") {
		picked = append(picked, shardFor(token, []shard{{number: 1, weight: 1}, {number: 2, weight: 0}, {number: 3, weight: 2}}))
	}
	if got := fmt.Sprint(picked); got != "[3 1 3 3 3 1 3 1]" {
		t.Errorf("tokens now pick the shards %s", got)
	}
}

func wantVerdict(t *testing.T, then, now DedupState, reason string) {
	t.Helper()
	if err := then.CheckResendSafe(now); (err == nil) != (reason == "") || err != nil && !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want %q", err, reason)
	}
}

func TestWitnessArithmetic(t *testing.T) {
	const minute = 60_000
	replicated := StorageTable{UUID: "u", Server: "a", Shared: "p", Count: 10, Window: 1000, Seconds: 3600, Clock: 100 * minute}
	single := StorageTable{UUID: "u", Server: "a", Count: 10, Window: 1000, Clock: 100 * minute, Uptime: 2}
	for _, c := range []struct {
		then   StorageTable
		change func(*StorageTable)
		reason string
	}{
		{replicated, func(s *StorageTable) { s.Count += 499; s.Clock += 29 * minute }, ""},
		{replicated, func(s *StorageTable) { s.Server, s.UUID, s.Clock = "b", "v", s.Clock-1000 }, ""},
		{replicated, func(s *StorageTable) { s.Count += 500 }, "window"},
		{replicated, func(s *StorageTable) { s.Count += 500; s.Window *= 10 }, "window"},
		{replicated, func(s *StorageTable) { s.Count-- }, "fewer"},
		{replicated, func(s *StorageTable) { s.Clock += 30 * minute }, "have passed"},
		{replicated, func(s *StorageTable) { s.Clock += 6 * minute; s.Seconds = 600 }, "have passed"},
		{replicated, func(s *StorageTable) { s.Clock -= 2 * minute }, "went back"},
		{replicated, func(s *StorageTable) { s.UUID = "v" }, "replaced"},
		{replicated, func(s *StorageTable) { s.Release = "27.1" }, "27.1"},
		{single, func(s *StorageTable) { s.Clock += 9000*minute + 999; s.Uptime += 9000 * 60 }, ""},
		{single, func(s *StorageTable) { s.Clock += 2500 }, "restarted"},
		{single, func(s *StorageTable) { s.Server = "b" }, "another server"},
	} {
		now := c.then
		c.change(&now)
		wantVerdict(t, DedupState{Tables: []StorageTable{c.then}}, DedupState{Tables: []StorageTable{now}}, c.reason)
	}
}

func TestWitnessOfChanges(t *testing.T) {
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
			r := setUp(t, "CREATE TABLE t (id UInt64)"+plain, "CREATE TABLE u (id UInt64, k UInt16 DEFAULT id % 2)"+small,
				"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t WHERE id < 100")
			then := r.look().Dedup
			r.land("a", ids(0, 9))
			r.db.Exec(strings.Split(c.change, "; ")...)
			if strings.HasPrefix(c.change, "DROP VIEW") && !r.db.AtLeast(t, "25.5") {
				c.reason = "another UUID"
			}
			now := r.look().Dedup
			if wantVerdict(t, then, now, c.reason); then.HasHeadroom(now) == (c.reason == "window") {
				t.Errorf("HasRoom is %v", then.HasHeadroom(now))
			}
			if c.reason == "" {
				r.land("a", ids(0, 9))
				r.want("SELECT (SELECT count() FROM t WHERE id < 100), (SELECT count() FROM u)", "9\t9")
			}
		})
	}
}

func TestCrashOfAPlainTableIsInDoubt(t *testing.T) {
	t.Parallel()
	server := chtest.New(t, chtest.Options{})
	r := newRig(t, server.NewDB(t), Options{})
	r.db.Exec("CREATE TABLE t (id UInt64)" + plain)
	then := r.look().Dedup
	wantVerdict(t, then, r.look().Dedup, "")
	r.land("a", ids(0, 9))
	server.Kill()
	_, err := r.InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Transient)
	testbed.Must(t, server.Restart(t.Context()))
	wantVerdict(t, then, r.look().Dedup, "restarted")
}

func TestFinishedAndAdvice(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64, _topic String DEFAULT 'it''s', _partition UInt32, _offset UInt64 DEFAULT id, CONSTRAINT c CHECK id < 50)"+plain)
	look := r.look()
	r.land("landed", ids(0, 9))
	_ = r.fails(look, ids(50, 51), Untouched, fault.BadRecord)
	// What a crash leaves: a token that the table remembers, though our insert wrote nothing.
	r.db.Exec("INSERT INTO t (id) SETTINGS insert_deduplication_token = '" + r.db.Name + "dropped' VALUES (20)")
	r.land("dropped", ids(30, 31))
	testbed.Eventually(t, "the log has the inserts", func() bool {
		r.db.Exec("SYSTEM FLUSH LOGS")
		return r.db.Int("SELECT count() FROM system.query_log WHERE type != 'QueryStart' AND query_id LIKE 'millrace-"+r.db.Name+"%'") == 3
	})
	for token, want := range map[string]bool{"landed": true, "a": false, "dropped": false, "never": false} {
		if got, err := r.InsertFinished(t.Context(), r.db.Name+token, look.Dedup); got != want || err != nil {
			t.Errorf("%s: got %v, %v", token, got, err)
		}
	}

	ranges := []topic.Range{{Partition: topic.Partition{Topic: "it's"}, From: 2, To: 5}, {Partition: topic.Partition{Topic: "other"}, From: 0, To: 9}}
	advice := DiagnosticSQL(r.name, &column.Origin{Topic: "_topic", Partition: "_partition", Offset: "_offset"}, r.db.Name+"landed", look.Dedup, ranges)
	r.want(advice[len(advice)-1], "it's\t0\t3\t2\t4")
	for _, sql := range DiagnosticSQL(r.name, nil, r.db.Name+"landed", look.Dedup, ranges) {
		if r.db.Text(sql) == "" {
			t.Errorf("no rows from %s", sql)
		}
	}
}

func TestAnInsertMayLandForAsLongAsTheServerWaitsForIt(t *testing.T) {
	t.Parallel()
	server := chtest.New(t, chtest.Options{
		Profiles: "<patient><http_receive_timeout>600</http_receive_timeout></patient>",
		Users:    "<patient><password/><profile>patient</profile></patient>",
	})
	db := server.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + plain)
	for user, want := range map[string]time.Duration{"default": 120 * time.Second, "patient": 690 * time.Second} {
		if got := newRig(t, db, Options{User: user}).look().Dedup.MaxInsertDelay(); got != want {
			t.Errorf("%s: got %s, want %s", user, got, want)
		}
	}
}
