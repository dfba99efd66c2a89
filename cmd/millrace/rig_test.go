package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// rig is a worker, a topic of two partitions and a table t, with a config that joins them.
type rig struct {
	t      *testing.T
	db     *chtest.DB
	kafka  *kafkatest.Cluster
	worker *workertest.Worker
	name   string
	topic  string
}

func newRig(t *testing.T, flags ...string) *rig {
	t.Parallel()
	return newRigOn(t, kafkatest.Shared(t), flags...)
}

func newRigOn(t *testing.T, kafka *kafkatest.Cluster, flags ...string) *rig {
	r := &rig{t: t, db: chtest.NewDB(t), kafka: kafka, name: testbed.Unique("sink"), topic: kafka.Topic(t, 2)}
	r.db.Exec("CREATE TABLE t (id UInt32, s String, _topic String, _partition UInt64, _offset UInt64) " +
		"ENGINE MergeTree ORDER BY id " + chtest.Window)
	r.worker = workertest.New(t, append(flags, "--kafka", kafka.Brokers())...)
	return r
}

// config returns the config with keys and values laid over it.
func (r *rig) config(pairs ...string) map[string]string {
	config := map[string]string{
		"topics": r.topic, "clickhouse.url": r.db.URL, "clickhouse.database": r.db.Name,
		"clickhouse.table": "t", "batch.max.ms": "20",
	}
	for pair := range slices.Chunk(pairs, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

func (r *rig) create(pairs ...string) {
	r.t.Helper()
	testbed.Must(r.t, r.worker.Create(r.t.Context(), r.name, r.config(pairs...)))
}

func (r *rig) fill(from, to int) {
	r.t.Helper()
	message := func(i int) []byte { return fmt.Appendf(nil, `{"id": %d}`, i) }
	testbed.Must(r.t, r.kafka.Fill(r.t.Context(), r.topic, 2, from, to, message))
}

func (r *rig) awaitRows(n int) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprint(n, " rows land"), func() bool { return r.db.Int("SELECT count() FROM t") == n })
}

// cli runs a client command against the worker.
func (r *rig) cli(code int, args ...string) printed {
	r.t.Helper()
	return cli(r.t, code, append(args, "--url", r.worker.URL)...)
}

type printed struct {
	t          *testing.T
	out, notes string
}

func cli(t *testing.T, code int, args ...string) printed {
	t.Helper()
	got, p := try(t, "", args...)
	if got != code {
		t.Fatalf("millrace %q exits with %d, want %d\n%s%s", args, got, code, p.out, p.notes)
	}
	return p
}

func try(t *testing.T, stdin string, args ...string) (int, printed) {
	var out, notes strings.Builder
	code := run(t.Context(), args, strings.NewReader(stdin), &out, &notes)
	return code, printed{t, out.String(), notes.String()}
}

func (p printed) says(words ...string) printed {
	p.t.Helper()
	mustSay(p.t, p.out+p.notes, words...)
	return p
}

func mustSay(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// request sends a string as it is and anything else as JSON, and returns the reply.
func request(t *testing.T, api workertest.API, code int, method, path string, body any) string {
	t.Helper()
	status, reply, err := api.Raw(t.Context(), method, path, payload(t, body))
	if err != nil || status != code {
		t.Fatalf("%s %s: %d %s (%v), want %d", method, path, status, reply, err, code)
	}
	return string(reply)
}

func payload(t *testing.T, body any) []byte {
	if text, raw := body.(string); raw || body == nil {
		return []byte(text)
	}
	data, err := json.Marshal(body)
	testbed.Must(t, err)
	return data
}

func withHeader(api workertest.API, name, value string) workertest.API {
	header := map[string][]string{name: {value}}
	maps.Insert(header, maps.All(api.Header))
	api.Header = header
	return api
}

// write replaces a file in one step, as a secret store does.
func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testbed.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	testbed.Must(t, os.Rename(path+".new", path))
	return path
}

// newLogin returns an entry for an auth file and its token.
func newLogin(t *testing.T, args ...string) (entry, token string) {
	t.Helper()
	p := cli(t, 0, append([]string{"new-login"}, args...)...)
	words := strings.Fields(p.notes)
	return p.out, words[len(words)-1]
}
