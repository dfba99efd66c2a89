package faults

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/connectors/kafka"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
	"millrace/internal/topic"
)

func TestEveryWorkerAnswersAndAFrozenOneIsUnreachable(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 6)
	frozen := r.join("--lease-ttl", "10m")
	placed := r.start(3).awaitShares(frozen, 2, 2, 2)
	for _, w := range r.workers {
		view, err := viewOf(t.Context(), w)
		r.must(err)
		if view.Leader != frozen.Addr || view.worker(r.workers[1]).Partitions != 2 ||
			!maps.Equal(r.awaitShares(w, 2, 2, 2), placed) {
			t.Errorf("%s sees %+v", w.Addr, view)
		}
	}

	// The frozen worker keeps its lease for longer than any client waits, so each of these replies came without its
	// help.
	frozen.Freeze()
	via, connector := r.workers[1], "/connectors/"+r.name
	r.awaitView(via, "it is frozen", func(v clusterView) bool { return v.worker(frozen).Unreachable })
	for _, c := range []struct {
		method, path string
		code         int
		says         string
	}{
		{http.MethodGet, "/cluster", http.StatusOK, `"unreachable":true`},
		{http.MethodGet, "/connectors?expand=status", http.StatusOK, frozen.Addr + " is unreachable"},
		{http.MethodGet, connector + "/status", http.StatusOK, frozen.Addr + " is unreachable"},
		{http.MethodGet, connector + "/partitions", http.StatusOK, frozen.Addr + " is unreachable"},
		{http.MethodGet, connector + "/batches", http.StatusOK, "["},
		{http.MethodPost, "/cluster/rebalance", http.StatusServiceUnavailable, frozen.Addr + " is unreachable"},
		{http.MethodPut, drainPath(frozen), http.StatusServiceUnavailable, frozen.Addr + " is unreachable"},
	} {
		// The benchmark measures the delay. This bound only tells the one-second timeout from any longer one.
		ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
		code, reply, err := via.Raw(ctx, c.method, c.path, nil)
		cancel()
		if err != nil || code != c.code || !strings.Contains(string(reply), c.says) {
			t.Errorf("%s %s: %d %s, %v; want %d with %q", c.method, c.path, code, reply, err, c.code, c.says)
		}
	}
	frozen.Unfreeze()
	r.awaitView(via, "it answers again", func(v clusterView) bool { return !v.worker(frozen).Unreachable })
	r.verify()
}

func TestPauseAndStopHoldAcrossRestarts(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(2)
	a, b := r.workers[0], r.workers[1]

	// An insert that is under way keeps the connector from being paused.
	gate := chtest.NewGate(t)
	r.inserts.Inject(1, gate.Hold)
	testbed.Eventually(t, "an insert is held", func() bool { return gate.Held() == 1 })
	r.command(a, "pause")
	r.awaitState(b, "RUNNING", "once its pending batches have settled")
	gate.Open()

	for _, c := range []struct{ command, state string }{{"pause", "PAUSED"}, {"stop", "STOPPED"}} {
		r.command(a, c.command)
		r.awaitState(b, c.state, "")
		rows := r.rows()
		r.must(a.Stop())
		b.Kill()
		r.must(b.Restart(t.Context()))
		r.must(a.Restart(t.Context()))
		r.awaitState(a, c.state, "")
		if r.checkNothingLands(); r.rows() != rows {
			t.Fatalf("%d rows landed after %s", r.rows()-rows, c.state)
		}
		r.command(b, "resume")
		r.awaitCaughtUp()
	}
	r.verify()
}

func TestDrain(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(2)
	a, b := r.workers[0], r.workers[1]
	drain := func(method string, w *workertest.Worker) { r.must(a.Call(t.Context(), method, drainPath(w), nil, nil)) }
	drained := func(w *workertest.Worker) {
		r.awaitView(a, "it is empty", func(v clusterView) bool { return v.worker(w).Draining && v.worker(w).Partitions == 0 })
	}
	drain(http.MethodPut, b)
	drained(b)
	r.awaitShares(b, 4)
	drain(http.MethodPut, a)
	drained(a)
	r.awaitState(b, "UNASSIGNED", "every worker is draining")
	drain(http.MethodDelete, a)
	drain(http.MethodDelete, b)
	r.awaitShares(b, 2, 2)
	r.awaitCaughtUp()

	// A batch that cannot be finished moves to another worker together with its journal.
	r.inserts.Inject(chtest.Always, chtest.Swallow)
	stuck := r.awaitStuck(a, 2)
	drain(http.MethodPut, b)
	drained(b)
	r.awaitShares(a, 4)
	testbed.Eventually(t, "the same batches are stuck at their new worker", func() bool {
		now := r.awaitStuck(a, 2)
		return slices.Contains(now, stuck[0]) && slices.Contains(now, stuck[1])
	})
	b.Freeze()
	r.inserts.Heal()
	r.verify()
}

// awaitStuck returns the ids of the batches that have failed, once there are at least the given number.
func (r *rig) awaitStuck(via *workertest.Worker, least int) (ids []string) {
	r.t.Helper()
	testbed.Eventually(r.t, "batches are stuck", func() bool {
		batches, err := via.Batches(r.t.Context(), r.name)
		r.must(err)
		ids = nil
		for _, b := range batches {
			if b.Error != "" {
				ids = append(ids, b.ID)
			}
		}
		return len(ids) >= least
	})
	return ids
}

func TestSIGTERMAlwaysEndsTheLastWorker(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 2)
	etcd := testbed.NewProxy(t, r.etcd.Members[0].Addr)
	clickhouse := testbed.NewProxy(t, strings.TrimPrefix(r.inserts.URL, "http://"))
	r.config["clickhouse.url"] = "http://" + clickhouse.Addr
	w := r.join("--etcd", etcd.Addr)
	r.start(1)
	gate := chtest.NewGate(t)
	for _, c := range []struct {
		name         string
		fail, repair func()
		state, says  string
	}{
		{"ClickHouse down", clickhouse.Cut, clickhouse.Restore, "RUNNING", clickhouse.Addr},
		{"an insert that hangs", func() {
			r.inserts.Inject(1, gate.Hold)
			testbed.Eventually(t, "an insert is held", func() bool { return gate.Held() == 1 })
		}, gate.Open, "RUNNING", ""},
		{"etcd silent", etcd.Silence, etcd.Restore, "RUNNING", "etcd is unavailable"},
	} {
		c.fail()
		r.awaitState(w, c.state, c.says)
		// Kubernetes kills a pod 30 s after its SIGTERM.
		kill := time.AfterFunc(30*time.Second, w.Kill)
		if err := w.Stop(); !kill.Stop() || err != nil {
			t.Fatalf("with %s: %v", c.name, err)
		}
		c.repair()
		r.must(w.Restart(t.Context()))
		r.awaitCaughtUp()
	}
	r.verify()
}

func TestOnlyOneClusterRunsAConnector(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(2)
	here, there := r.workers[0], r.join("--cluster", r.name+"_other")
	r.must(there.Create(t.Context(), r.name, r.config))
	r.awaitState(there, "FAILED", "another Millrace cluster")
	r.awaitCaughtUp()

	r.command(here, "stop")
	r.awaitShares(there, 4)
	r.awaitCaughtUp()
	r.command(here, "resume")
	r.awaitState(here, "FAILED", "another Millrace cluster")
	r.awaitCaughtUp()
	r.verify()
}

func TestAnotherClusterGoesOnWhenTheLastWorkersHaveEnded(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(3)
	r.must(r.workers[0].Call(t.Context(), http.MethodPut, drainPath(r.workers[0]), nil, nil))
	r.awaitShares(r.workers[0], 2, 2)
	r.workers[1].Signal(syscall.SIGTERM)
	r.must(errors.Join(r.workers[2].Stop(), r.workers[1].Wait()))
	r.must(r.join("--cluster", r.name+"_other").Create(t.Context(), r.name, r.config))
	r.verify()
}

func TestTheGroupsCommitsAreFinalOnlyWhileAConnectorIsAtRest(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 1)
	link := testbed.NewProxy(t, r.etcd.Members[0].Addr)
	r.join("--etcd", link.Addr, "--lease-ttl", "3s")
	via := r.start(2).workers[1]
	r.verify()
	group := kafka.Open(kafka.Options{Brokers: r.kafka.Addrs, Group: "connect-" + r.name})
	defer group.Close()
	p := topic.Partition{Topic: r.topic}
	var commit kafka.Commit
	final := func() bool {
		now, err := group.Group(t.Context(), []topic.Partition{p})
		r.must(err)
		commit = now.Commits[p]
		return commit.Metadata.Final
	}
	r.command(via, "stop")
	testbed.Eventually(t, "the commit is final", final)
	commit.Metadata.Final = false
	r.must(group.CommitOffsets(t.Context(), map[topic.Partition]int64{p: commit.Offset - 1}, commit.Metadata))
	testbed.Eventually(t, "a task's late commit is replaced", final)

	// The former leader never learns of the resume. Within this time it tries twice to commit the final offsets.
	link.Cut()
	r.command(via, "resume")
	testbed.Eventually(t, "the commit is no longer final", func() bool { return !final() })
	for until := time.Now().Add(10 * time.Second); time.Now().Before(until); time.Sleep(200 * time.Millisecond) {
		if final() {
			t.Fatal("the commit of a running connector is final")
		}
	}
}
