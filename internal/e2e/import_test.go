package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

func (r *rig) millrace(args ...string) {
	r.t.Helper()
	binary, err := workertest.Binary()
	testbed.Must(r.t, err)
	if out, err := exec.CommandContext(r.t.Context(), binary, args...).CombinedOutput(); err != nil {
		r.t.Fatalf("millrace %s: %v\n%s", args, err, out)
	}
}

// imported runs millrace import on a folder of files, and returns the two steps that follow it.
func (r *rig) imported(files map[string]string) (runSQL, apply func()) {
	in, out := r.t.TempDir(), r.t.TempDir()
	for name, text := range files {
		testbed.Must(r.t, os.WriteFile(filepath.Join(in, name), []byte(text), 0o600))
	}
	r.millrace("import", in, "--out", out, "--clickhouse", r.db.URL, "--database", r.db.Name)
	sql, err := os.ReadFile(filepath.Join(out, "setup.sql"))
	testbed.Must(r.t, err)
	return func() { r.db.Exec(strings.Split(strings.TrimSuffix(string(sql), ";\n"), ";\n")...) },
		func() { r.millrace("apply", "-f", filepath.Join(out, "connectors"), "--url", r.worker.URL) }
}

func (r *rig) engine(columns, format string) string {
	return fmt.Sprintf("CREATE TABLE queue (%s) ENGINE = Kafka('%s', '%s', '%s', '%s') "+
		"SETTINGS kafka_flush_interval_ms = 100, kafka_poll_timeout_ms = 50",
		columns, r.kafka.Brokers(), r.topic, r.name, format)
}

func TestSwitchFromARunningKafkaEngine(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	// A detached table stays in its group until its session ends.
	server := chtest.New(t, chtest.Options{Config: "<kafka><session_timeout_ms>6000</session_timeout_ms></kafka>"})
	const total = "SELECT count(), uniqExact(id), sum(n = id * 2) FROM t"
	for name, c := range map[string]struct{ columns, format, view, loads string }{
		"a view that copies": {"id UInt64, twice UInt64", "JSONEachRow", "SELECT id, twice AS n FROM queue", "t"},
		"a view that computes": {
			"raw String", "JSONAsString",
			"SELECT *, _topic, JSONExtractUInt(raw, 'id') AS id, (_offset * 4 + _partition) * 2 AS n FROM queue", "queue",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t),
				"(id UInt64, n UInt64, raw String, _topic String DEFAULT '') ENGINE MergeTree ORDER BY id")
			if c.loads == "t" {
				r.db.Exec("ALTER TABLE t DROP COLUMN _topic")
			}
			r.db.Exec(r.engine(c.columns, c.format), "CREATE MATERIALIZED VIEW feed TO t AS "+c.view)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			produced := make(chan int)
			go func() {
				n := 0
				for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; n += 20 {
					err := r.kafka.Fill(t.Context(), r.topic, 4, n, n+20, func(i int) []byte {
						return fmt.Appendf(nil, `{"id": %d, "twice": %d}`, i, 2*i)
					})
					if err != nil {
						break
					}
					<-pace
				}
				select {
				case produced <- n:
				case <-t.Context().Done():
				}
			}()
			r.awaitRows("SELECT count() > 200 FROM t", "1")

			dump := ""
			for _, table := range []string{"t", "queue", "feed"} {
				dump += r.db.Text("SHOW CREATE TABLE "+table+" FORMAT TabSeparated") + "\r\n"
			}
			runSQL, apply := r.imported(map[string]string{"dump.sql": dump})
			runSQL()
			before := r.db.Int("SELECT count() FROM t")
			apply()
			r.name = "queue"
			r.awaitRows(fmt.Sprintf("SELECT count() > %d FROM t", before+200), "1")
			stop()
			n := <-produced
			r.awaitRows(total, fmt.Sprintf("%d\t%[1]d\t%[1]d", n))
			r.checkFinalRows(total, fmt.Sprintf("%d\t%[1]d\t%[1]d", n))
			if got := call[map[string]string](r, "GET", "/config", "")["clickhouse.table"]; got != c.loads {
				t.Errorf("the connector loads %s, want %s", got, c.loads)
			}
		})
	}
}

// In a view of the Kafka engine, * leaves out the virtual columns.
func TestAnImportedViewSeesTheSameColumns(t *testing.T) {
	r := newRig(t, "(id UInt64, row String, _topic String, _offset UInt64 DEFAULT 99, record String) "+mergeTree)
	view := "CREATE MATERIALIZED VIEW feed TO t AS SELECT *, toString(tuple(*)) AS row, _topic, " +
		"toString((_key, _offset + _partition, _timestamp_ms >= _timestamp, _headers.name, " +
		"_headers.value)) AS record FROM queue"
	engine := r.engine("id UInt64", "JSONEachRow")
	runSQL, apply := r.imported(map[string]string{"dump.sql": engine + ";\n" + view})
	r.db.Exec(engine, view)
	runSQL()
	apply()
	r.name = "queue"
	r.kafka.SendRecords(t, &kgo.Record{Topic: r.topic, Partition: 2, Key: []byte("k"), Value: []byte(`{"id": 7}`),
		Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte("2")}}})
	r.awaitRows("SELECT * FROM t", "7\t(7)\t"+r.topic+"\t99\t('k',2,1,['h','h'],['1','2'])")
}

func TestWaitsWhileAKafkaEngineFeedsTheTable(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec(r.engine("id UInt64", "JSONEachRow"), "CREATE TABLE between (id UInt64) ENGINE Null",
		"CREATE TABLE apart (id UInt64) "+mergeTree,
		"CREATE MATERIALIZED VIEW second TO t AS SELECT id FROM between",
		"CREATE MATERIALIZED VIEW first TO between AS SELECT id FROM queue")
	r.fill(0, 8)
	r.awaitRows("SELECT count() FROM t", "8")

	// A table that the engine does not feed is free.
	testbed.Must(t, r.worker.Create(t.Context(), "apart", r.with("clickhouse.table", "apart")))
	r.awaitRows("SELECT count() FROM apart", "8")

	r.store("start.from", "latest")
	r.awaitStatusText("Kafka engine table "+r.db.Name+".queue", "DETACH TABLE")
	r.fill(8, 16)
	r.awaitRows("SELECT count() FROM t", "16")
	r.db.Exec("DETACH TABLE queue PERMANENTLY SYNC")
	r.awaitDrained()
	r.fill(16, 24)
	r.awaitRows("SELECT count() FROM t", "24")
	r.checkEachOnce(24)

	// A connector that has offsets waits too.
	r.command("stop", "STOPPED")
	r.db.Exec("ATTACH TABLE queue")
	r.command("resume", "RUNNING")
	r.awaitTaskProblem("FAILED", "Kafka engine table")
}

func TestSaysNothingOfAKafkaEngineThatTheUserMayNotSee(t *testing.T) {
	r := newLoaderRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec(r.engine("id UInt64", "JSONEachRow"), "CREATE MATERIALIZED VIEW feed TO t AS SELECT id FROM queue WHERE 0")
	r.fill(0, 8)
	r.store("clickhouse.user", "loader", "clickhouse.password", "marker", "delivery", "at-least-once")
	r.checkEachOnce(8)
}

func TestSwitchFromTinybird(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), "")
	runSQL, apply := r.imported(map[string]string{
		"main.connection": "TYPE kafka\nKAFKA_BOOTSTRAP_SERVERS " + r.kafka.Brokers() +
			"\nKAFKA_SECURITY_PROTOCOL PLAINTEXT\n",
		"orders.datasource": strings.NewReplacer("´", "`", "\n", "\r\n").Replace(`DESCRIPTION >
    The shop's orders

SCHEMA >
    ´id´ UInt64 ´json:$.id´,
    # who bought
    ´city´ LowCardinality(String) ´json:$.user.city´ DEFAULT 'none',
    ´tags´ Array(String) ´json:$.tags[:]´,
    ´skus´ Array(Nullable(String)) ´json:$.items[:].sku´, -- one for each item
    ´at´ DateTime('UTC') ´json:$.at´ CODEC(Delta, ZSTD(1))

ENGINE "ReplacingMergeTree"
ENGINE_PARTITION_KEY "toYYYYMM(at)"
ENGINE_SORTING_KEY "id, city"
ENGINE_VER "at"
ENGINE_SETTINGS "index_granularity=1024"
INDEXES >
    by_city city TYPE set(100) GRANULARITY 1

KAFKA_CONNECTION_NAME 'main'
KAFKA_TOPIC ` + r.topic + `
KAFKA_GROUP_ID ` + r.name + ` -- as before
KAFKA_STORE_HEADERS True
`)})
	r.send(0, `{"id": 1, "at": "2024-01-02 03:04:05"}`)
	r.commit(r.name, 1)
	r.kafka.SendRecords(t,
		&kgo.Record{Topic: r.topic, Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}},
			Value: []byte(`{"id": 2, "user": {"city": "Oslo"}, "tags": ["a"], "items": [{"sku": "x"}, {}], "at": ` +
				`"2024-01-02 03:04:05"}`)})
	r.send(0, `{"id": 9, "items": 7, "at": "2024-01-02 03:04:05"}`, `{"id": 3, "at": "2024-01-02 03:04:06"}`)
	runSQL()
	apply()
	r.name = "orders"
	r.checkFinalRows("SELECT id, city, tags, skus, at, __value, __headers, __offset, __key FROM orders ORDER BY id",
		"2\tOslo\t['a']\t['x',NULL]\t2024-01-02 03:04:05\t\t{'h':'v'}\t1\tk",
		"3\tnone\t[]\t[]\t2024-01-02 03:04:06\t\t{}\t3\t")
}
