package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/workertest"
)

func (r *rig) yaml(name, more string) string {
	return fmt.Sprintf("name: %s\nconfig:\n  topics: [%s]\n  batch.max.ms: 20\n"+
		"  clickhouse:\n    url: %s\n    database: %s\n    table: t\n%s",
		name, r.topic, r.db.URL, r.db.Name, more)
}

func TestApply(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.fill(0, 4)
	first := write(t, dir, "first.yaml", r.yaml(r.name, ""))
	second := func(config map[string]string) {
		write(t, dir, "more/second.JSON",
			string(payload(t, map[string]any{"name": r.name + "b", "config": config, "initial_state": "paused"})))
	}
	second(r.config())
	r.cli(exitFinding, "apply", "-f", dir, "--check").says("! overlap: connector "+r.name+" would load", "overlap=allow")
	second(r.config("overlap", "allow"))
	write(t, dir, "..data/first.yaml", r.yaml(r.name, ""))
	write(t, dir, "table.sql", "CREATE TABLE")

	r.cli(0, "apply", "-f", dir, "--check").
		says(r.name+": create", `+ clickhouse.table: "t"`, "4 records sampled: 4 rows", "nothing was changed")
	wrong := write(t, t.TempDir(), "wrong.yaml", r.yaml("wrong", "  topic: x\n"))
	r.cli(exitFinding, "apply", "-f", dir, "-f", wrong).says("did you mean topics?")
	r.cli(exitRefused, "apply", "-f", dir, "-f", first).says("keep one")
	r.cli(exitRefused, "apply", "-f", t.TempDir()).says("holds no connector")
	r.cli(exitRefused, "apply", "-f", write(t, t.TempDir(), "sink.properties", "name=sink")).says("millrace import")
	mustSay(t, request(t, r.worker.API, 200, "GET", "/connectors", nil), "[]")

	r.cli(0, "apply", "-f", dir).says(r.name+": created", r.name+"b: created")
	r.awaitRows(4)
	r.cli(0, "apply", "-f", dir).says(r.name+": unchanged", r.name+"b: unchanged")
	r.cli(0, "list").says("RUNNING", "PAUSED", r.topic)
	r.cli(0, "export", r.name+"b").says("initial_state: PAUSED")
	r.cli(exitRefused, "export", "absent")
	third := write(t, t.TempDir(), "third.yaml", r.yaml("third", ""))
	r.cli(exitFinding, "apply", "-f", third, "--check").says("overlap=allow", "start.from=connector:"+r.name)
	info := request(t, r.worker.API, 200, "GET", "/connectors/"+r.name, nil)
	for _, text := range []string{
		r.cli(0, "export", "--json").out, info, strings.ReplaceAll(info, "/", `\/`),
		request(t, r.worker.API, 200, "GET", "/connectors/"+r.name+"b", nil) + "\n" + info,
		request(t, r.worker.API, 200, "GET", "/connectors?expand=status&expand=info", nil),
	} {
		_, p := try(t, text, "apply", "-f", "-", "--url", r.worker.URL)
		p.says(r.name + ": unchanged")
	}

	write(t, dir, "first.yaml", strings.Replace(r.yaml(r.name, "  tasks.max: 2\n"), "ms: 20", "ms: 30", 1))
	r.cli(0, "apply", "-f", first).says(`~ batch.max.ms: "20" -> "30"`, `+ tasks.max: "2"`, "updated")
	write(t, dir, "first.yaml", r.yaml(r.name, ""))
	var steps []step
	testbed.Must(t, json.Unmarshal([]byte(r.cli(0, "apply", "-f", first, "--json").out), &steps))
	if len(steps) != 1 || !steps[0].Done || len(steps[0].Changes) != 2 {
		t.Errorf("apply --json gives %+v", steps)
	}

	r.kafka.Send(t, r.topic, 0, `{"id": -1}`)
	r.cli(exitFinding, "apply", "-f", first, "--check").says("! sample: topic "+r.topic, `"id"`)
	r.cli(exitFinding, "preview", "-f", first).says(`"id":3`, "1 bad")
}

func TestMoveToAnotherEtcd(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.create()
	r.fill(0, 1000)
	testbed.Eventually(t, "loading is under way", func() bool { return r.db.Int("SELECT count() FROM t") > 0 })
	r.fill(1000, 2000)
	r.cli(0, "stop", r.name)
	r.cli(0, "export", "-o", dir)
	// No orderly exit may make up for what stop has left undone.
	r.worker.Kill()
	r.fill(2000, 3000)

	r.worker = workertest.New(t, "--kafka", r.kafka.Brokers(), "--etcd", etcdtest.NewCluster(t, 1).URLs())
	r.cli(0, "apply", "-f", dir)
	testbed.Eventually(t, "every id lands", func() bool { return r.db.Int("SELECT uniqExact(id) FROM t") == 3000 })
	r.cli(0, "stop", r.name)
	if rows := r.db.Int("SELECT count() FROM t"); rows != 3000 {
		t.Errorf("3000 records gave %d rows", rows)
	}
}

func TestStopSaysWhenKafkaLacksTheOffsets(t *testing.T) {
	r := newRig(t)
	r.create()
	r.fill(0, 4)
	r.awaitRows(4)
	other := r.kafka.NewClient(t, kgo.ConsumerGroup("connect-"+r.name), kgo.ConsumeTopics(r.kafka.Topic(t, 1)))
	testbed.Eventually(t, "a consumer joins the group", func() bool {
		_, generation := other.GroupMetadata()
		return generation > 0
	})
	r.cli(exitUnavailable, "stop", r.name).says("do not move it yet", "live members")
	testbed.Must(t, other.LeaveGroupContext(t.Context()))
	r.cli(0, "stop", r.name)
}

func TestApplyTrustsNoStateThatMayBeOld(t *testing.T) {
	etcd := etcdtest.NewCluster(t, 1)
	r := newRig(t, "--etcd", etcd.URLs())
	file := write(t, t.TempDir(), "c.yaml", r.yaml(r.name, ""))
	r.cli(0, "apply", "-f", file)
	etcd.Members[0].Kill()
	r.cli(exitUnavailable, "apply", "-f", file).says("etcd is unavailable", "--etcd")
	if p := r.cli(exitUnavailable, "status", r.name).says("loading waits"); strings.Contains(p.out, "PARTITION") {
		t.Errorf("status shows an empty table:\n%s", p.out)
	}
}

func TestNoFieldFillsAnImportedVirtualColumn(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	const view = "CREATE MATERIALIZED VIEW v TO t AS SELECT id, concat(_table, _raw_message) AS s FROM q WHERE _error = ''"
	queue := fmt.Sprintf("CREATE TABLE q (id UInt32) ENGINE = Kafka('%s', '%s', '%s', 'JSONEachRow') "+
		"SETTINGS kafka_handle_error_mode = 'stream';",
		r.kafka.Brokers(), r.topic, r.name)
	old := write(t, dir, "old.sql", queue+view)
	cli(t, 0, "import", old, "--out", dir, "--clickhouse", r.db.URL, "--database", r.db.Name)
	setup, err := os.ReadFile(filepath.Join(dir, importedSQL))
	testbed.Must(t, err)
	r.db.Exec(append(strings.Split(string(setup), ";\n\n"), view)...)
	r.kafka.Send(t, r.topic, 0, `{"id": 1, "_error": "x"}`, `{"id": 2, "_table": "x", "_raw_message": "x"}`)
	r.cli(0, "apply", "-f", filepath.Join(dir, importedConnectors))
	testbed.Eventually(t, "the last row lands", func() bool { return r.db.Int("SELECT max(id) FROM t") == 2 })
	if rows := r.db.Int("SELECT countIf(s = 'q') FROM t"); rows != 2 {
		t.Errorf("%d of 2 rows are as the engine gives them", rows)
	}
}

func TestOperatingAConnector(t *testing.T) {
	r := newRig(t)
	r.create()
	r.kafka.Send(t, r.topic, 0, `{"id": 1}`, "{\"id\": -2}\n", "\x1b[2J", `{"id": 3}`)
	for range 2 {
		testbed.Eventually(t, "status shows a bad record, and skip is taken", func() bool {
			code, p := try(t, "", "status", r.name, "--url", r.worker.URL)
			if code == exitFinding {
				p.says("FAILED")
				code, _ = try(t, "", "skip", r.name, r.topic, "0", "--url", r.worker.URL)
				return code == 0
			}
			return false
		})
	}
	testbed.Eventually(t, "the partition gets past both", func() bool {
		try(t, "", "skip", r.name, r.topic, "0", "--url", r.worker.URL)
		return r.db.Int("SELECT count() FROM t") == 2
	})
	// Dead letters follow their batch's rows, and a pause waits for both.
	r.cli(0, "pause", r.name)
	r.cli(0, "dead-letters", r.name).says(`{"id": -2}\n`, `\x1b[2J`)
	r.cli(0, "dead-letters", r.name, "--limit", "1").says("--from 1", "Dead letters waiting: 2.")
	r.cli(0, "status", r.name).says("is PAUSED")
	r.cli(0, "audit", r.name).says("2 dead letters", "once")
	r.cli(0, "resume", r.name)
	r.db.Exec("RENAME TABLE t TO old",
		"CREATE TABLE t (id Int32, _topic String, _partition UInt64, _offset UInt64) "+
			"ENGINE MergeTree ORDER BY id "+chtest.Window)
	r.cli(0, "restart", r.name)
	r.cli(exitFinding, "dead-letters", r.name, "--replay").says("waiting: 1", "1 loaded, 1 failed again")
	r.awaitRows(1)
	r.cli(exitFinding, "audit", r.name).says("missing")

	r.cli(exitRefused, "offsets", r.name, "--reset").says("STOPPED")
	r.cli(exitRefused, "stop", r.name, "absent").says("absent not found")
	r.cli(0, "resolve", r.name).says("no batch in doubt")
	r.cli(exitRefused, "resolve", r.name, "absent", "--action", "resend").says("no pending batch")
	r.cli(0, "rebalance", "--dry-run").says("No move")
	r.cli(0, "drain", r.worker.Addr).says("holds no partitions")
	r.cli(0, "workers").says("leader, draining")
	r.cli(0, "drain", r.worker.Addr, "--undo")

	r.cli(0, "stop", r.name)
	r.cli(0, "offsets", r.name, "--set", r.topic+":0=3", "--json").says(`"kafka_offset": 3`)
	r.cli(0, "offsets", r.name, "--to-time", "2100-01-01T00:00:00Z", "--json").says(`"kafka_offset": 4`)
	r.cli(0, "offsets", r.name, "--reset", "--json").says(`"offsets": []`)
	cli(t, 0, "__complete", "status", "--url", r.worker.URL, "").says(r.name)

	ctx, interrupt := context.WithCancel(t.Context())
	watched := writerFunc(func(text []byte) {
		mustSay(t, string(text), "is STOPPED")
		interrupt()
	})
	args := []string{"status", r.name, "--watch", "--url", r.worker.URL}
	if code := run(ctx, args, nil, watched, io.Discard); code != 0 {
		t.Errorf("an interrupted --watch exits with %d", code)
	}
	r.cli(0, "delete", r.name)
	r.cli(exitRefused, "status", r.name).says("not found")
}

type writerFunc func([]byte)

func (f writerFunc) Write(text []byte) (int, error) {
	f(text)
	return len(text), nil
}

func TestUsage(t *testing.T) {
	nobody, err := testbed.FreeAddr()
	testbed.Must(t, err)
	t.Setenv("MILLRACE_URL", "ops:hunter2@"+nobody)
	t.Setenv("MILLRACE_PORT", "tcp://127.0.0.1:8083")
	t.Setenv("MILLRACE_ALL", "true")
	if p := cli(t, exitUnavailable, "list").says("no answer from http://" + nobody); strings.Contains(p.notes, "hunter2") {
		t.Errorf("the error shows the password: %s", p.notes)
	}
	cli(t, exitUsage, "resolve", "c", "--action", "assume-landed").says("either a batch or --all")
	cli(t, exitUsage, "list", "--jsn").says("did you mean --json?")
	cli(t, exitUsage, "stauts").says("status")
	cli(t, exitUsage, "status").says("status NAME")
	cli(t, exitUsage, "apply").says(`"file"`)
	cli(t, exitUsage, "offsets", "c", "--reset", "--set", "t:0=1")
	cli(t, exitUsage, "offsets", "c", "--set", "t=1").says("TOPIC:PARTITION=OFFSET")
	cli(t, exitUsage, "new-login", "a", "--role", "ingest", "--connectors", "")
	cli(t, 0, "completion", "bash").says("__complete")
}

func TestNoVariableWidensAClientCommand(t *testing.T) {
	harmless := map[string]bool{
		"url": true, "token": true, "ca": true, "json": true, "timeout": true, "check": true, "dry-run": true,
	}
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			t.Setenv(variableOf(f), "0")
			testbed.Must(t, readVariables(cmd.Flags()))
			if f.Changed != (harmless[f.Name] || cmd.Name() == "worker") {
				t.Errorf("%s --%s: set by its variable: %t", cmd.Name(), f.Name, f.Changed)
			}
		})
	}
}
