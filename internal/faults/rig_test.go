package faults

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so more run at once than there are cores. The command line can override it.
	// A test that keeps its own ClickHouse servers under load is not parallel: several of those starve each other.
	_ = flag.Set("test.parallel", "5")
	m.Run()
}

// The block columns keep, through merges, the order in which rows arrived.
const (
	createTable = `CREATE TABLE %s (stream String, number Int64, _partition UInt32, _offset UInt64) ` +
		`ENGINE %s ORDER BY tuple()
SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1, %s`
	plainWindow = "non_replicated_deduplication_window = 10000"
	// foreign is the stream of rows that the tests insert themselves.
	foreign = "foreign"
)

var sharedEtcd = sync.OnceValues(func() (*etcdtest.Cluster, error) { return etcdtest.Start(context.Background(), 1) })

// A rig is one cluster, with one connector of the same name that loads a topic under load.
type rig struct {
	t           *testing.T
	name, topic string
	etcd        *etcdtest.Cluster
	kafka       *kafkatest.Cluster
	db          *chtest.DB
	inserts     *chtest.Proxy
	load        *load
	config      map[string]string
	workers     []*workertest.Worker
}

// newRig uses the servers that the tests share. It has no worker and no connector yet.
func newRig(t *testing.T, partitions int) *rig {
	t.Parallel()
	etcd, err := sharedEtcd()
	testbed.Must(t, err)
	db := chtest.NewDB(t)
	db.Exec(fmt.Sprintf(createTable, "events", "MergeTree", plainWindow))
	return newRigOn(t, etcd, kafkatest.Shared(t), db, partitions)
}

func newRigOn(t *testing.T, etcd *etcdtest.Cluster, kafka *kafkatest.Cluster, db *chtest.DB, partitions int) *rig {
	r := &rig{t: t, name: testbed.Unique("c"), topic: kafka.Topic(t, partitions), etcd: etcd, kafka: kafka, db: db}
	r.inserts, r.load = chtest.NewProxy(t, db.URL), startLoad(t, kafka)
	r.config = map[string]string{
		"topics": r.topic, "batch.max.ms": "300",
		"clickhouse.url": r.inserts.URL, "clickhouse.database": db.Name, "clickhouse.table": "events",
	}
	r.load.feed(r.topic, evenly(partitions)...)
	return r
}

// join starts a worker. Its id is its Addr.
func (r *rig) join(flags ...string) *workertest.Worker {
	r.t.Helper()
	for name, value := range map[string]string{
		"--etcd": r.etcd.URLs(), "--cluster": r.name, "--kafka": r.kafka.Brokers(),
	} {
		if !slices.Contains(flags, name) {
			flags = append(flags, name, value)
		}
	}
	w := workertest.New(r.t, flags...)
	r.workers = append(r.workers, w)
	return w
}

// start brings the cluster up to the given number of workers, creates the connector, and waits until it loads.
func (r *rig) start(workers int) *rig {
	r.t.Helper()
	for len(r.workers) < workers {
		r.join()
	}
	r.must(r.workers[0].Create(r.t.Context(), r.name, r.config))
	r.awaitCaughtUp()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	testbed.Must(r.t, err)
}

func (r *rig) command(via *workertest.Worker, command string) {
	r.t.Helper()
	r.must(via.SendCommand(r.t.Context(), r.name, command))
}

func (r *rig) update(via *workertest.Worker, key, value string) {
	r.t.Helper()
	r.config[key] = value
	r.must(via.Update(r.t.Context(), r.name, r.config))
}

func drainPath(w *workertest.Worker) string { return "/cluster/workers/" + w.Addr + "/drain" }

// awaitState waits until the connector or one of its tasks has a state, with a trace that holds a text.
func (r *rig) awaitState(via *workertest.Worker, state, trace string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, fmt.Sprintf("the status is %s and says %q", state, trace), func() error {
		status, err := via.Status(r.t.Context(), r.name)
		if err == nil && !slices.ContainsFunc(append(status.Tasks, status.Connector), func(s workertest.State) bool {
			return s.State == state && strings.Contains(s.Trace, trace)
		}) {
			return fmt.Errorf("it is %+v", status)
		}
		return err
	})
}

// awaitShares waits until every partition runs, and the workers that have partitions have the given numbers of them,
// largest first. It returns each stream's worker.
func (r *rig) awaitShares(via *workertest.Worker, want ...int) (placed map[string]string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, fmt.Sprint("the shares are ", want), func() error {
		partitions, err := via.Partitions(r.t.Context(), r.name)
		placed = map[string]string{}
		shares := map[string]int{}
		for _, p := range partitions {
			if p.State != "RUNNING" {
				return fmt.Errorf("a partition is %+v", p)
			}
			placed[streamName(p.Topic, p.Partition)] = p.Worker
			shares[p.Worker]++
		}
		got := slices.SortedFunc(maps.Values(shares), func(a, b int) int { return b - a })
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", shares)
		}
		return err
	})
	return placed
}

// clusterView is the reply to GET /cluster.
type clusterView struct {
	Leader, Error string
	Workers       []workerView
}

type workerView struct {
	ID                    string
	Draining, Unreachable bool
	Partitions            int
}

// worker returns the zero view for a worker that is not a member.
func (c clusterView) worker(w *workertest.Worker) workerView {
	if i := slices.IndexFunc(c.Workers, func(v workerView) bool { return v.ID == w.Addr }); i >= 0 {
		return c.Workers[i]
	}
	return workerView{}
}

func viewOf(ctx context.Context, via *workertest.Worker) (view clusterView, err error) {
	err = via.Call(ctx, http.MethodGet, "/cluster", nil, &view)
	return view, err
}

func (r *rig) awaitView(via *workertest.Worker, what string, holds func(clusterView) bool) (view clusterView) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, what, func() (err error) {
		if view, err = viewOf(r.t.Context(), via); err == nil && !holds(view) {
			return fmt.Errorf("the cluster is %+v", view)
		}
		return err
	})
	return view
}

func (r *rig) rows() int { return r.db.Int("SELECT count() FROM events") }

// progress returns how far each stream has come in a table.
func (r *rig) progress(ctx context.Context, table string) (map[string]int, error) {
	last, err := queryMessages(ctx, r.db.Client, "SELECT stream, max(number) FROM "+table+" GROUP BY stream")
	counts := map[string]int{}
	for _, m := range last {
		counts[m.Stream] = m.Number + 1
	}
	return counts, err
}

// queryMessages runs a query that gives streams and numbers.
func queryMessages(ctx context.Context, server chtest.Client, sql string) (messages []message, err error) {
	text, err := server.Query(ctx, sql)
	for line := range strings.Lines(text) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), "\t")
		number, err := strconv.Atoi(digits)
		if err != nil {
			return nil, err
		}
		messages = append(messages, message{name, number})
	}
	return messages, err
}

// awaitCaughtUp waits until the table has all that was produced before the call.
func (r *rig) awaitCaughtUp() {
	r.t.Helper()
	r.must(r.awaitRows("events"))
}

func (r *rig) awaitRows(table string) error {
	want := r.load.due()
	return testbed.Poll(r.t.Context(), func(ctx context.Context) error {
		got, err := r.progress(ctx, table)
		due := r.load.due()
		for name, count := range want {
			// Kafka may have lost the last ones meanwhile.
			if err == nil && got[name] < min(count, due[name]) {
				return fmt.Errorf("%s has not caught up: %s is at %d of %d", table, name, got[name], count)
			}
		}
		return err
	})
}

// verify ends the load, and checks that each message is in the table once and in its order.
func (r *rig) verify() {
	r.t.Helper()
	r.load.stop()
	r.awaitCaughtUp()
	r.must(r.checkOn(r.db.Client, "events"))
}

func (r *rig) checkOn(server chtest.Client, table string) error {
	rows, err := queryMessages(r.t.Context(), server,
		"SELECT stream, number FROM "+table+" WHERE stream != '"+foreign+"' ORDER BY _block_number, _block_offset")
	if err == nil {
		err = r.load.check(rows)
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", table, err)
	}
	return nil
}

// checkNothingLands fails if a row lands while two more seconds' worth of messages arrive.
func (r *rig) checkNothingLands() {
	r.t.Helper()
	first := streamName(r.topic, 0)
	rows, until := r.rows(), r.load.counts()[first]+40*evenly(1)[0]
	testbed.Eventually(r.t, "more is produced", func() bool { return r.load.counts()[first] >= until })
	if now := r.rows(); now != rows {
		r.t.Fatalf("the table went from %d rows to %d", rows, now)
	}
}
