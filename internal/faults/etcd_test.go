package faults

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
)

func TestWorkersOutlastEtcdCompactionAndALostLease(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4)
	r.etcd = etcdtest.NewCluster(t, 1)
	member, etcd := r.etcd.Members[0], etcdtest.Dial(t, r.etcd.URLs())
	link := testbed.NewProxy(t, member.Addr)
	cutOff, other := r.join("--etcd", link.Addr, "--lease-ttl", "3s"), r.join()
	r.start(2)

	member.Kill()
	for _, w := range r.workers {
		r.awaitState(w, "RUNNING", "etcd is unavailable")
		r.awaitView(w, "it names the outage", func(v clusterView) bool { return v.Error != "" && len(v.Workers) == 2 })
		for _, c := range []struct {
			method, path string
			code         int
		}{
			{http.MethodGet, "/livez", http.StatusOK},
			{http.MethodGet, "/connectors/" + r.name + "/config", http.StatusOK},
			{http.MethodGet, "/connectors/unknown", http.StatusServiceUnavailable},
			{http.MethodPut, "/connectors/" + r.name + "/pause", http.StatusServiceUnavailable},
		} {
			if code, reply, err := w.Raw(t.Context(), c.method, c.path, nil); code != c.code {
				t.Errorf("%s %s without etcd: %d %s, %v", c.method, c.path, code, reply, err)
			}
		}
	}
	r.checkNothingLands()
	r.must(member.Restart(t.Context()))
	r.awaitCaughtUp()

	link.Silence()
	r.awaitShares(other, 4)
	r.awaitCaughtUp()
	now, err := etcd.Get(t.Context(), "any")
	r.must(err)
	_, err = etcd.Compact(t.Context(), now.Header.Revision, clientv3.WithCompactPhysical())
	r.must(err)
	link.Cut()
	link.Restore()
	r.awaitShares(other, 2, 2)
	r.awaitView(cutOff, "it knows the new leader", func(v clusterView) bool {
		return v.Leader == other.Addr && v.Error == ""
	})
	r.verify()
}

func TestIdleWorkersWriteNothingToEtcd(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4)
	r.etcd = etcdtest.NewCluster(t, 1)
	r.start(2).awaitShares(r.workers[0], 2, 2)
	r.verify()
	testbed.Eventually(t, "no batch is pending", func() bool {
		batches, err := r.workers[0].Batches(t.Context(), r.name)
		return err == nil && len(batches) == 0
	})
	// The raft index also counts writes that were refused or changed nothing.
	etcd := etcdtest.Dial(t, r.etcd.URLs())
	index := func() uint64 {
		status, err := etcd.Status(t.Context(), r.etcd.URLs())
		r.must(err)
		return status.RaftIndex
	}
	// etcd's own compaction, once a minute, can spoil one try.
	testbed.Eventually(t, "etcd takes no write", func() bool {
		before := index()
		time.Sleep(17 * time.Second) // Longer than a worker's slowest periodic job, the group commit.
		return index() == before
	})
}

func TestAConnectorWaitsAfterEtcdIsRestored(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4)
	r.etcd = etcdtest.NewCluster(t, 1)
	w := r.start(2).workers[1]
	member := r.etcd.Members[0]
	data, backup := filepath.Join(member.Dir, "data"), filepath.Join(member.Dir, "backup")
	member.Kill()
	r.must(os.CopyFS(backup, os.DirFS(data)))
	r.must(member.Restart(t.Context()))
	r.awaitCaughtUp()
	r.awaitCaughtUp()

	member.Kill()
	r.awaitState(w, "RUNNING", "etcd is unavailable")
	r.checkNothingLands()
	r.must(os.RemoveAll(data))
	r.must(os.Rename(backup, data))
	rows := r.rows()
	r.must(member.Restart(t.Context()))
	r.awaitState(w, "FAILED", "restored from a backup")
	r.must(r.workers[0].Restart(t.Context()))
	r.awaitState(r.workers[0], "FAILED", "restored from a backup")
	if r.checkNothingLands(); r.rows() != rows {
		t.Fatalf("%d rows landed after the restore", r.rows()-rows)
	}

	// This is the remedy that the status gives.
	r.command(w, "stop")
	var offsets []map[string]map[string]string
	for _, p := range r.db.Lines("SELECT DISTINCT _partition FROM events") {
		offsets = append(offsets, map[string]map[string]string{
			"partition": {"kafka_topic": r.topic, "kafka_partition": p},
			"offset":    {"kafka_offset": r.db.Text("SELECT max(_offset) + 1 FROM events WHERE _partition = " + p)},
		})
	}
	r.awaitState(w, "STOPPED", "")
	r.must(w.Call(t.Context(), http.MethodPatch, "/connectors/"+r.name+"/offsets",
		map[string]any{"offsets": offsets}, nil))
	r.command(w, "resume")
	r.verify()
}
