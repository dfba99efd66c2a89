package indoubt_test

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/topic"
)

const (
	blockNumbers = ", enable_block_number_column = 1"
	byParity     = " ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id " + chtest.Window
	summing      = "CREATE TABLE s (id UInt64, n UInt64) ENGINE = SummingMergeTree PARTITION BY id % 2 ORDER BY id " +
		chtest.Window
	summingView = "CREATE MATERIALIZED VIEW v TO s AS SELECT id % 4 AS id, count() AS n FROM t GROUP BY id"
)

// withoutPartLog returns a client for the same table to which the server has no part log.
func withoutPartLog(r *rig.Rig) *rig.Rig {
	address := rig.Rewriting(r.T, r.DB.URL, "^part_log", "^none_log")
	return rig.New(r.T, r.DB, clickhouse.Options{URLs: []string{address}})
}

// newSearch returns the search for a block that is about to be sent with the token "a".
func newSearch(r *rig.Rig, body column.Body) clickhouse.Search {
	block := indoubt.Block{Token: r.DB.Name + "a", Since: r.State().Dedup, Inserts: 1}
	return clickhouse.Search{Block: block, Body: body}
}

// wantFindings checks what is proved of each table. Each of want is a presence, a colon, and a part of the reason.
func wantFindings(r *rig.Rig, search clickhouse.Search, want ...string) {
	r.T.Helper()
	search.State = r.State()
	search.Tokens = search.Since.CheckTokens(search.State.Dedup)
	evidence, err := r.FindBlock(r.T.Context(), search)
	testbed.Must(r.T, err)
	if len(evidence) != len(want) {
		r.T.Fatalf("got %+v", evidence)
	}
	for i, e := range evidence {
		got := e.Conclude("")
		presence, reason, _ := strings.Cut(want[i], ":")
		if string(got.Presence) != presence || !strings.Contains(got.Reason, reason) {
			r.T.Errorf("got %q, want %q", got, want[i])
		}
	}
}

func TestWhatRowsProveWithoutAPartLog(t *testing.T) {
	const land, merge, other = "land", "OPTIMIZE TABLE t FINAL", "INSERT INTO t (id) VALUES (100), (101)"
	const resend = "resend"
	const equalRows = "INSERT INTO t (id) SELECT number FROM numbers(8) SETTINGS insert_deduplicate = 0"
	for name, c := range map[string]struct {
		table         string
		before, after []string
		want          string
	}{
		"landed and merged":     {byParity + blockNumbers, []string{other}, []string{land, other, merge}, "all:8 of 8"},
		"without block numbers": {byParity, []string{other}, []string{land, other}, "all:8 of 8"},
		"and merged":            {byParity, []string{other}, []string{land, other, merge}, "unknown:equal rows"},
		"and resent":            {byParity, []string{other}, []string{land, other, merge, resend}, "all:8 of 8"},
		"a part of the same size": {
			byParity, []string{equalRows, "SYSTEM STOP MERGES t"},
			[]string{"INSERT INTO t (id) SELECT number + 50 FROM numbers(8)", resend}, "none:",
		},
		"no new part":        {byParity, []string{equalRows}, nil, "none:"},
		"not landed":         {byParity, nil, []string{other, merge}, "none:0 of 8"},
		"one partition":      {byParity, nil, []string{"INSERT INTO t (id) SELECT number * 2 FROM numbers(4)"}, "some:"},
		"equal rows before":  {byParity + blockNumbers, []string{equalRows}, []string{other, merge}, "none:"},
		"equal rows, merged": {byParity, []string{equalRows}, []string{other, merge}, "unknown:equal rows"},
		"equal rows twice":   {byParity + blockNumbers, nil, []string{equalRows, equalRows}, "unknown:equal rows"},
		"equal rows among others": {
			byParity + blockNumbers, nil, []string{"INSERT INTO t (id) SELECT number FROM numbers(20)"}, "unknown:equal rows",
		},
		"expired": {
			" ENGINE = MergeTree ORDER BY id TTL toDateTime(id + 1) " + chtest.Window, nil,
			[]string{land, "INSERT INTO t (id) VALUES (4000000000)", merge}, "unknown:TTL",
		},
		"not yet expired": {
			" ENGINE = MergeTree ORDER BY id TTL at + INTERVAL 1 DAY " + chtest.Window, nil, []string{other}, "none:",
		},
		"updated": {
			byParity, nil, []string{land, "ALTER TABLE t UPDATE n = 1 WHERE 1 SETTINGS mutations_sync = 1"}, "unknown:mutation",
		},
		"deleted": {byParity, nil, []string{land, "DELETE FROM t WHERE id < 2"}, "unknown:some rows were not found"},
		"altered": {byParity, nil, []string{other, "ALTER TABLE t MODIFY COLUMN n DEFAULT 5"}, "unknown:altered"},
		"merging": {
			" ENGINE = AggregatingMergeTree ORDER BY (id, n, at) " + chtest.Window, nil, []string{land}, "unknown:merges rows",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := withoutPartLog(rig.SetUp(t, "CREATE TABLE t (id UInt64, n UInt8, at DateTime DEFAULT now())"+c.table))
			r.DB.Exec(c.before...)
			const rows = "SELECT number AS id, toUInt8(0) AS n FROM numbers(8)"
			search := newSearch(r, r.Encoded(column.Native, rows))
			for _, step := range c.after {
				switch step {
				case land:
					r.Land("a", search.Body)
				case resend:
					search.Resent = true
				default:
					r.DB.Exec(step)
				}
			}
			wantFindings(r, search, c.want)
		})
	}
}

func TestRowsAreFoundBehindAView(t *testing.T) {
	r := withoutPartLog(rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE Null",
		"CREATE TABLE u (id UInt64, s LowCardinality(String), at DateTime, key UUID)"+byParity+blockNumbers,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id, toString(id) AS s, now() AS at, generateUUIDv4() AS key "+
			"FROM t WHERE id > 1"))
	search := newSearch(r, rig.IDs(0, 8))
	r.Land("other", rig.IDs(20, 30))
	wantFindings(r, search, "none:0 of 6")
	r.Land("a", search.Body)
	r.DB.Exec("OPTIMIZE TABLE u FINAL")
	wantFindings(r, search, "all:6 of 6")
}

func TestThePartLogShowsWhatASummingTableHas(t *testing.T) {
	for _, engine := range []string{"plain", "replicated"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			newDB, target := chtest.NewDB, summing
			if engine == "replicated" {
				newDB = chtest.NewReplicatedDB
				target = strings.Replace(summing, "SummingMergeTree",
					strings.Replace(chtest.Replicated, "MergeTree", "SummingMergeTree", 1), 1)
			}
			r := rig.New(t, newDB(t), clickhouse.Options{})
			r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE Null", target, summingView)
			r.Land("before", rig.IDs(0, 8))
			search := newSearch(r, rig.IDs(0, 8))
			r.Land("other", rig.IDs(0, 8))
			r.DB.Exec("OPTIMIZE TABLE s FINAL")
			wantFindings(r, search, "none:system.part_log")
			r.Land("a", rig.IDs(0, 1))
			wantFindings(r, search, "some:system.part_log")
			r.Land("a", search.Body)
			wantFindings(r, search, "all:system.part_log")
			wantFindings(withoutPartLog(r), search, "unknown:turned off")
		})
	}
}

// forget removes entries from the part log, as if the server had never written them.
func forget(r *rig.Rig, condition string) {
	r.DB.Exec("SYSTEM FLUSH LOGS", "ALTER TABLE system.part_log DELETE WHERE "+condition+" SETTINGS mutations_sync = 1")
}

func TestAPartLogThatLacksAPartProvesNoAbsence(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := rig.New(t, chtest.New(t, chtest.Options{}).NewDB(t), clickhouse.Options{})
	r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE Null", summing, summingView)
	// The log has parts of the same names from an earlier table.
	r.Land("earlier", rig.IDs(0, 8))
	r.DB.Exec("DROP VIEW v", "DROP TABLE s", summing, summingView)
	search := newSearch(r, rig.IDs(0, 8))
	r.Land("a", search.Body)
	forget(r, "query_id = '"+indoubt.QueryID(search.Token)+"'")
	r.DB.Exec("OPTIMIZE TABLE s FINAL")
	r.Land("other", search.Body)
	r.DB.Exec("OPTIMIZE TABLE s FINAL")
	wantFindings(r, search, "unknown:lacks some of the parts")
}

// A server closes its logs before it stops its merges.
func TestAMergeThatIsNotLoggedHidesNoInsert(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := rig.New(t, chtest.New(t, chtest.Options{}).NewDB(t), clickhouse.Options{})
	const cleanUpSoon = ", old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, " +
		"cleanup_delay_period_random_add = 0"
	r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE Null", summing+cleanUpSoon, summingView)
	r.Land("before", rig.IDs(0, 8))
	search := newSearch(r, rig.IDs(0, 8))
	r.Land("other", search.Body)
	r.DB.Exec("OPTIMIZE TABLE s FINAL")
	forget(r, "event_type != 'NewPart'")
	wantFindings(r, search, "none:system.part_log")

	r.Land("a", search.Body)
	r.DB.Exec("OPTIMIZE TABLE s FINAL")
	testbed.Eventually(t, "the merges' sources are removed", func() bool {
		return r.DB.Int("SELECT countIf(NOT active) FROM system.parts WHERE table = 's'") == 0
	})
	forget(r, "event_type != 'NewPart' OR query_id = '"+indoubt.QueryID(search.Token)+"'")
	wantFindings(r, search, "unknown:lacks some of the parts")
}

func TestThePartLogOfAnEarlierReleaseIsRead(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := rig.New(t, chtest.New(t, chtest.Options{}).NewDB(t), clickhouse.Options{})
	r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE Null", summing, summingView)
	search := newSearch(r, rig.IDs(0, 8))
	r.Land("a", rig.IDs(0, 1))
	// Later releases have more types of event.
	r.DB.Exec("SYSTEM FLUSH LOGS", "CREATE TABLE system.part_log_0 AS system.part_log ENGINE Memory",
		"ALTER TABLE system.part_log_0 MODIFY COLUMN event_type Enum8('NewPart' = 1)",
		"INSERT INTO system.part_log_0 SELECT * FROM system.part_log WHERE event_type = 'NewPart'")
	forget(r, "1")
	r.Land("other", search.Body)
	r.DB.Exec("OPTIMIZE TABLE s FINAL")
	wantFindings(r, search, "some:system.part_log")
}

func TestABlockIsFoundOnEachShard(t *testing.T) {
	testbed.Slow(t)
	first, second := rig.NewCluster(t).SetUp(t, "CREATE TABLE part (id UInt64)"+rig.Plain+blockNumbers, summing,
		strings.Replace(summingView, "FROM t", "FROM part", 1))
	first.DB.Exec(rig.Distributed("t", "two", "intDiv(id, 4)"))
	r := rig.New(t, first.DB, clickhouse.Options{})
	search := newSearch(r, rig.IDs(0, 8))
	r.Land("other", rig.IDs(8, 16))
	r.Land("a", rig.IDs(4, 8))
	first.DB.Exec("SYSTEM FLUSH LOGS")
	second.DB.Exec("SYSTEM FLUSH LOGS")
	wantFindings(r, search, "none:0 of 4", "none:system.part_log", "all:4 of 4", "all:system.part_log")

	for _, table := range r.State().Dedup.Routes()[:2] {
		if outcome, err := r.Send(r.State().LimitedTo(table), "rest", search.Body); outcome != clickhouse.Landed {
			t.Fatal(outcome, err)
		}
	}
	const totals = "SELECT (SELECT sum(id) FROM part), (SELECT sum(n) FROM s)"
	first.Want(totals, "44\t8")
	second.Want(totals, "76\t8")
}

var origin = &column.Origin{Partition: "_partition", Offset: "_offset"}

func TestASearchByOriginFindsRowsOfManyTypes(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition, toLowCardinality(toString(number)) AS s, " +
		"[NULL, number] AS a, " +
		"map('k', 0 / number) AS m, (number, toDateTime64(number, 3, 'UTC')) AS tup, toDecimal64(number, 2) AS d FROM numbers"
	r := withoutPartLog(rig.SetUp(t, "CREATE TABLE t ENGINE = MergeTree PARTITION BY (s, _partition) ORDER BY tuple() "+
		chtest.Window+" EMPTY AS "+query+"(0)"))
	search := newSearch(r, r.Encoded(column.Native, query+"(3)"))
	r.Land("a", r.Encoded(column.Native, query+"(2)"))
	wantFindings(r, search, "some:2 of 3")
	search.Origin = origin
	search.Ranges = []topic.Range{
		{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3},
		{Partition: topic.Partition{Topic: "a", Number: 1}, From: 0, To: 3},
	}
	wantFindings(r, search, "some:2 of 3")
}

func TestOtherInsertsDoNotMakeUpForHiddenRows(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition FROM numbers"
	db := rig.SetUp(t, "CREATE TABLE t"+rig.Plain+" EMPTY AS "+query+"(0)").DB
	target, err := url.Parse(db.URL)
	testbed.Must(t, err)
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if bytes.HasPrefix(body, []byte("SELECT [toString(_part), toString(count())]")) {
			_ = db.Run(req.Context(), "INSERT INTO t SELECT number, 1 FROM numbers(10)")
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, req)
	}))
	t.Cleanup(busy.Close)
	r := rig.New(t, db, clickhouse.Options{URLs: []string{busy.URL}})
	search := newSearch(r, r.Encoded(column.Native, query+"(3)"))
	search.Origin = origin
	search.Ranges = []topic.Range{{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3}}
	search.RowsOnly = true
	r.Land("a", r.Encoded(column.Native, query+"(4)"))
	db.Exec("DELETE FROM t WHERE _offset < 3", "SYSTEM STOP MERGES t")
	wantFindings(r, search, "unknown:hides rows")
}

func TestABlockThatHasLandedIsNeverCalledMissing(t *testing.T) {
	const ids = "SELECT number AS id FROM numbers(8)"
	const withOffsets = "SELECT number AS id, toUInt32(0) AS _partition, number + 10 AS _offset FROM numbers(8)"
	const byColumn = " ENGINE MergeTree PARTITION BY p ORDER BY (p, id) " + chtest.Window
	view := func(query string) []string {
		return []string{
			"CREATE TABLE t (id UInt64) ENGINE Null", "CREATE TABLE u (id UInt64)" + rig.Plain + blockNumbers,
			"CREATE TABLE dim (id UInt64)" + rig.Plain, "INSERT INTO dim VALUES (1)",
			"CREATE MATERIALIZED VIEW v TO u AS " + query,
		}
	}
	otherSet := []string{"TRUNCATE TABLE dim", "INSERT INTO dim VALUES (2)"}
	for name, c := range map[string]struct {
		setUp, after []string
		rows, again  string
	}{
		"a set":        {view("SELECT id FROM t WHERE id IN dim"), otherSet, ids, ids},
		"a comma join": {view("SELECT t.id AS id FROM t, dim WHERE t.id = dim.id"), otherSet, ids, ids},
		"compaction":   {view("SELECT count() AS id FROM t"), nil, ids, "SELECT number AS id FROM numbers(7)"},
		"minus zero": {
			setUp: []string{"CREATE TABLE t (id UInt64, f Float64)" + rig.Plain},
			rows:  "SELECT number AS id, toFloat64('-0.0') AS f FROM numbers(100)",
		},
		"new origin columns": {
			[]string{"CREATE TABLE t (id UInt64)" + rig.Plain},
			[]string{"ALTER TABLE t ADD COLUMN _partition UInt32, ADD COLUMN _offset UInt64"}, ids, withOffsets,
		},
		"another partition": {
			[]string{"CREATE TABLE t (id UInt64, _partition UInt32, _offset UInt64, p UInt8 DEFAULT 1)" + byColumn},
			[]string{"ALTER TABLE t MODIFY COLUMN p DEFAULT 2"}, withOffsets, withOffsets,
		},
		"a repeat that would not merge": {
			[]string{"CREATE TABLE t (id UInt64, p UInt8 DEFAULT 1)" + strings.Replace(byColumn, "Merge", "ReplacingMerge", 1)},
			[]string{"ALTER TABLE t MODIFY COLUMN p DEFAULT 2"}, ids, ids,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := withoutPartLog(rig.SetUp(t, c.setUp...))
			search := newSearch(r, r.Encoded(column.Native, c.rows))
			r.Land("a", search.Body)
			r.DB.Exec(c.after...)
			again := r.Encoded(column.Native, cmp.Or(c.again, c.rows))
			search.FewerRows = again.Rows < search.Body.Rows
			search.Body = again
			if c.again == withOffsets {
				search.Origin = origin
				search.Ranges = []topic.Range{{Partition: topic.Partition{Topic: "a"}, From: 10, To: 18}}
			}
			search.State = r.State()
			search.Tokens = search.Since.CheckTokens(search.State.Dedup)
			evidence, err := r.FindBlock(t.Context(), search)
			testbed.Must(t, err)
			if got := evidence[0].Conclude(""); got.Presence == indoubt.None || evidence[0].MergesRepeats {
				t.Errorf("%s, from %+v", got, evidence[0])
			}
		})
	}
}

func TestWhatOneViewWroteIsNotCreditedToAnother(t *testing.T) {
	for query, want := range map[string][]string{
		"SELECT id FROM t WHERE id < 100":                                 {"unknown:", "unknown:"},
		"SELECT sum(id + throwIf(id = 2)) AS id FROM t GROUP BY t.id % 2": {"all:part_log", "none:fails for the block"},
	} {
		r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE Null", "CREATE TABLE u (id UInt64)"+rig.Plain+blockNumbers,
			"CREATE MATERIALIZED VIEW a TO u AS SELECT id FROM t", "CREATE MATERIALIZED VIEW b TO u AS "+query)
		search := newSearch(r, rig.IDs(0, 4))
		state := r.State()
		_, err := r.Send(state.LimitedTo(state.Dedup.Routes()[0]), "a", search.Body)
		testbed.Must(t, err)
		wantFindings(r, search, want...)
	}
}
