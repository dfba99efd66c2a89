package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const mergeTree = "ENGINE MergeTree ORDER BY id " + chtest.Window

// rig is one connector that loads a topic into the table t, through a proxy that can break inserts.
type rig struct {
	t      *testing.T
	db     *chtest.DB
	proxy  *chtest.Proxy
	kafka  *kafkatest.Cluster
	worker *workertest.Worker
	name   string
	topic  string
	config map[string]string
}

// newRig runs the test in parallel with the others. The table's definition follows CREATE TABLE t.
func newRig(t *testing.T, table string) *rig {
	t.Parallel()
	return newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), table)
}

func newRigOn(t *testing.T, db *chtest.DB, kafka *kafkatest.Cluster, table string, flags ...string) *rig {
	r := &rig{
		t: t, db: db, proxy: chtest.NewProxy(t, db.URL), kafka: kafka, name: testbed.Unique("sink"), topic: kafka.Topic(t, 4),
	}
	if table != "" {
		db.Exec("CREATE TABLE t " + table)
	}
	r.worker = workertest.New(t, append(flags, "--kafka", kafka.Brokers())...)
	r.config = map[string]string{
		"topics": r.topic, "clickhouse.url": r.proxy.URL, "clickhouse.database": db.Name, "clickhouse.table": "t",
		"batch.max.ms": "50",
	}
	return r
}

// with returns the config with keys and values laid over it. An empty value removes its key.
func (r *rig) with(pairs ...string) map[string]string {
	config := maps.Clone(r.config)
	for pair := range slices.Chunk(pairs, 2) {
		if config[pair[0]] = pair[1]; pair[1] == "" {
			delete(config, pair[0])
		}
	}
	return config
}

// store creates the connector, or changes keys of its config.
func (r *rig) store(pairs ...string) {
	r.t.Helper()
	r.config = r.with(pairs...)
	testbed.Must(r.t, r.worker.Update(r.t.Context(), r.name, r.config))
}

func (r *rig) send(partition int, messages ...string) {
	r.t.Helper()
	r.kafka.Send(r.t, r.topic, partition, messages...)
}

func (r *rig) sendIDs(partition int, ids ...int) {
	r.t.Helper()
	var messages []string
	for _, id := range ids {
		messages = append(messages, fmt.Sprintf(`{"id": %d}`, id))
	}
	r.send(partition, messages...)
}

func (r *rig) fill(from, to int) {
	r.t.Helper()
	testbed.Must(r.t, r.kafka.Fill(r.t.Context(), r.topic, 4, from, to, idMessage))
}

func idMessage(i int) []byte { return fmt.Appendf(nil, `{"id": %d}`, i) }

// call requests a path under the connector's own, and ends the test if the request fails.
func call[Out any](r *rig, method, path, body string) (out Out) {
	r.t.Helper()
	status, reply, err := r.worker.Raw(r.t.Context(), method, "/connectors/"+r.name+path, []byte(body))
	if err == nil && status < 300 && len(reply) > 0 {
		err = json.Unmarshal(reply, &out)
	}
	if err != nil || status >= 300 {
		r.t.Fatalf("%s %s: %d %s: %v", method, path, status, reply, err)
	}
	return out
}

func (r *rig) post(path, body string) {
	r.t.Helper()
	call[json.RawMessage](r, http.MethodPost, path, body)
}

func (r *rig) checkRefused(method, path, body string, want int, words string) {
	r.t.Helper()
	status, reply, err := r.worker.Raw(r.t.Context(), method, "/connectors/"+r.name+path, []byte(body))
	if err != nil || status != want || !strings.Contains(string(reply), words) {
		r.t.Fatalf("%s %s: got %d %s (%v), want %d with %q", method, path, status, reply, err, want, words)
	}
}

// command pauses, resumes or stops the connector, and waits until it has the given state.
func (r *rig) command(command, state string) {
	r.t.Helper()
	testbed.Must(r.t, r.worker.SendCommand(r.t.Context(), r.name, command))
	testbed.Eventually(r.t, "the connector is "+state, func() bool {
		return call[workertest.Status](r, http.MethodGet, "/status", "").Connector.State == state
	})
}

// awaitRows waits until a query gives these rows.
func (r *rig) awaitRows(sql string, want ...string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, sql, func() error {
		got, err := r.db.Query(r.t.Context(), sql)
		if err == nil && got != strings.Join(want, "\n") {
			status, _ := r.worker.Status(r.t.Context(), r.name)
			err = fmt.Errorf("got %q, want %q; status %+v", got, want, status)
		}
		return err
	})
}

// awaitDrained waits until all is committed and nothing is wrong, so that no further row will come.
func (r *rig) awaitDrained() {
	r.t.Helper()
	testbed.EventuallyNil(r.t, "no lag", func() error {
		var partitions []struct {
			State, Error string
			Offset       int64
			End          *int64
		}
		err := r.worker.Call(r.t.Context(), http.MethodGet, "/connectors/"+r.name+"/partitions", nil, &partitions)
		for _, p := range partitions {
			if p.State != "RUNNING" || p.Error != "" || p.End == nil || p.Offset != *p.End {
				return fmt.Errorf("%+v", p)
			}
		}
		if len(partitions) == 0 {
			return cmp.Or(err, errors.New("no partitions"))
		}
		return err
	})
}

// checkFinalRows checks a query's rows once all is committed.
func (r *rig) checkFinalRows(sql string, want ...string) {
	r.t.Helper()
	r.awaitDrained()
	if got := r.db.Text(sql); got != strings.Join(want, "\n") {
		r.t.Fatalf("%s: got %q, want %q", sql, got, want)
	}
}

const allIDs = "SELECT groupArray(id) FROM (SELECT id FROM t ORDER BY id)"

func (r *rig) checkEachOnce(n int) {
	r.t.Helper()
	r.checkFinalRows("SELECT count(), uniqExact(id), max(id) FROM t", fmt.Sprintf("%d\t%d\t%d", n, n, n-1))
}

// awaitTaskProblem waits for a task that is in a state, and whose trace contains all the given texts.
func (r *rig) awaitTaskProblem(state string, words ...string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, fmt.Sprint("a task is ", state, " with ", words), func() error {
		status, err := r.worker.Status(r.t.Context(), r.name)
		for _, task := range status.Tasks {
			if task.State == state && !slices.ContainsFunc(words, func(w string) bool {
				return !strings.Contains(task.Trace, w)
			}) {
				return nil
			}
		}
		return cmp.Or(err, fmt.Errorf("%+v", status))
	})
}

type pending struct {
	ID, State, Error string
	Choices          []string
	Blocks           []struct {
		Doubt string
		SQL   []string
	}
}

// awaitBatchInDoubt waits for a batch in doubt.
func (r *rig) awaitBatchInDoubt() (batch pending) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, "a batch is in doubt", func() error {
		batches := call[[]pending](r, http.MethodGet, "/batches", "")
		if i := slices.IndexFunc(batches, func(b pending) bool { return b.State == "in-doubt" }); i >= 0 {
			batch = batches[i]
			return nil
		}
		return fmt.Errorf("%+v", batches)
	})
	return batch
}

func (r *rig) resolve(batch pending, action string) {
	r.t.Helper()
	r.post("/batches/"+batch.ID+"/resolve", `{"action": "`+action+`"}`)
}

// holdNextInsert applies one of a gate's faults to the next insert, and waits until that insert has reached the gate.
func (r *rig) holdNextInsert(gate *chtest.Gate, fault chtest.Fault, produce func()) {
	r.t.Helper()
	r.proxy.Inject(1, fault)
	produce()
	testbed.Eventually(r.t, "the insert is held", func() bool { return gate.Held() > 0 })
}

func (r *rig) restartWorker() {
	r.t.Helper()
	testbed.Must(r.t, r.worker.Restart(r.t.Context()))
}

type counts struct {
	Rows, Blocks, Retries, Filtered, Blank, Skipped int
	DeadLetters                                     int            `json:"dead_letters"`
	Ignored                                         map[string]int `json:"ignored_fields"`
}

func (r *rig) counts() counts {
	r.t.Helper()
	return call[struct{ Counts counts }](r, http.MethodGet, "/log", "").Counts
}
