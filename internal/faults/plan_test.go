package faults

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/topic"
)

// interruptions returns a function that lists, from etcd's history since this call, the streams
// that were parked or whose task started over.
func (r *rig) interruptions() func() []string {
	etcd, prefix := etcdtest.Dial(r.t, r.etcd.URLs()), "/millrace/"+r.name+"/"
	get := func(key string, revision int64) *clientv3.GetResponse {
		reply, err := etcd.Get(r.t.Context(), prefix+key, clientv3.WithRev(revision))
		r.must(err)
		return reply
	}
	since := get("", 0).Header.Revision
	return func() []string {
		interrupted := map[string]bool{}
		note := func(partitions []topic.Partition) {
			for _, p := range partitions {
				interrupted[streamName(p.Topic, int(p.Number))] = true
			}
		}
		var ledger coordinator.Ledger
		for revision := int64(0); revision == 0 || revision >= since; {
			kv := get("state/ledgers/"+r.name, revision).Kvs[0]
			ledger, revision = coordinator.Ledger{}, kv.ModRevision-1
			r.must(json.Unmarshal(kv.Value, &ledger))
			note(ledger.Parked.Partitions())
		}
		for task, held := range ledger.Held {
			if owner := get(fmt.Sprintf("owners/%s/%d", r.name, task), 0).Kvs; len(owner) == 0 || owner[0].ModRevision > since {
				note(held)
			}
		}
		return slices.Sorted(maps.Keys(interrupted))
	}
}

func TestJoiningAndLeavingDisturbOnlyWhatMustMove(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 12).start(2)
	via := r.workers[1]
	placed := r.awaitShares(via, 6, 6)
	step := func(what string, change func(), mustMove int, shares ...int) {
		t.Helper()
		interrupted, before := r.interruptions(), placed
		change()
		placed = r.awaitShares(via, shares...)
		r.awaitCaughtUp()
		moved := slices.DeleteFunc(slices.Sorted(maps.Keys(placed)), func(s string) bool { return placed[s] == before[s] })
		if got := interrupted(); len(moved) != mustMove || !slices.Equal(got, moved) {
			t.Fatalf("%s moved %v and interrupted %v; want the same %d", what, moved, got, mustMove)
		}
	}
	step("a join", func() { r.join("--lease-ttl", "3s") }, 4, 4, 4, 4)
	step("the leader's SIGTERM", func() { r.must(r.workers[0].Stop()) }, 4, 6, 6)
	step("kill -9", r.workers[2].Kill, 6, 12)
	r.verify()
}

func TestTasksMaxAndNewPartitionsAndTopics(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4)
	delete(r.config, "topics")
	r.config["topics.regex"], r.config["tasks.max"], r.config["start.from"] = r.topic+".*", "2", "earliest"
	via := r.start(3).workers[2]
	r.awaitShares(via, 2, 2)

	// A partition that appears while the connector runs is read from its beginning, whatever start.from says.
	r.update(via, "start.from", "latest")
	r.load.sending.Lock()
	r.must(r.kafka.Grow(t.Context(), r.topic, 6))
	r.load.sending.Unlock()
	r.load.feed(r.topic, evenly(6)...)
	r.must(r.kafka.CreateTopic(t.Context(), r.topic+"_more", 6))
	r.load.feed(r.topic+"_more", evenly(6)...)
	r.awaitShares(via, 6, 6)

	r.update(via, "tasks.max", "3")
	r.awaitShares(via, 4, 4, 4)
	r.update(via, "tasks.max", "1")
	r.awaitShares(via, 12)
	r.verify()
}

func TestRebalanceSpreadsHotPartitions(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(2)
	placed := r.awaitShares(r.workers[1], 2, 2)
	type move struct {
		Partition int
		From, To  string
	}
	rebalance := func(path string) []move {
		var reply struct{ Moves []move }
		r.must(r.workers[1].Call(t.Context(), http.MethodPost, path, nil, &reply))
		return reply.Moves
	}
	// Until some batches have passed, one more or less makes a difference.
	testbed.Eventually(t, "an even load gives no move", func() bool {
		return r.rows() > 500 && len(rebalance("/cluster/rebalance?dry_run=true")) == 0
	})

	bursts, hot := evenly(4), []string{}
	for p := range bursts {
		if name := streamName(r.topic, p); placed[name] == r.workers[0].Addr {
			bursts[p], hot = 100, append(hot, name)
		}
	}
	r.load.feed(r.topic, bursts...)
	lopsided := r.rows() + 6000
	testbed.Eventually(t, "the load is lopsided", func() bool { return r.rows() > lopsided })
	interrupted := r.interruptions()
	moves := rebalance("/cluster/rebalance?dry_run=true")
	if !slices.ContainsFunc(moves, func(m move) bool { return bursts[m.Partition] == 100 && m.To == r.workers[1].Addr }) {
		t.Fatalf("the dry run gave %v, with %v hot", moves, hot)
	}
	if r.awaitCaughtUp(); len(interrupted()) > 0 {
		t.Fatalf("the dry run moved %v", interrupted())
	}

	shares := map[string]int{r.workers[0].Addr: 2, r.workers[1].Addr: 2}
	for _, m := range rebalance("/connectors/" + r.name + "/rebalance") {
		placed[streamName(r.topic, m.Partition)] = m.To
		shares[m.From]--
		shares[m.To]++
	}
	if placed[hot[0]] == placed[hot[1]] {
		t.Fatalf("%v stay together: %v", hot, placed)
	}
	larger := slices.Max(slices.Collect(maps.Values(shares)))
	testbed.Eventually(t, "the moves are made", func() bool {
		return maps.Equal(r.awaitShares(r.workers[0], larger, 4-larger), placed)
	})
	r.verify()
}

func TestAConfigUpdateTakesEffectAtABatchBoundary(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, 4).start(2)
	r.db.Exec(fmt.Sprintf(createTable, "second", "MergeTree", plainWindow),
		fmt.Sprintf(createTable, "third", "MergeTree", plainWindow))
	streamsIn := func(table string) []string {
		return r.db.Lines("SELECT DISTINCT stream FROM " + table + " ORDER BY stream")
	}
	r.update(r.workers[1], "clickhouse.table", "second")
	testbed.Eventually(t, "every partition loads the second table", func() bool { return len(streamsIn("second")) == 4 })

	// The leader, which finds a config's partitions, is the last to act on this update. Until it
	// does, the old topic's must not be loaded under the new config.
	other := r.kafka.Topic(t, 1)
	r.kafka.SendRecords(t, stream{name: "other", topic: other}.record(0))
	r.config["topics"] = other
	r.workers[0].Freeze()
	r.update(r.workers[1], "clickhouse.table", "third")
	testbed.Eventually(t, "the new topic loads", func() bool { return slices.Contains(streamsIn("third"), "other") })
	r.workers[0].Unfreeze()
	r.awaitShares(r.workers[1], 1)
	if got := streamsIn("third"); len(got) != 1 {
		t.Errorf("the table of the new topic has rows of %v", got)
	}

	r.config["topics"] = r.topic
	r.update(r.workers[1], "clickhouse.table", "second")
	r.load.stop()
	total := 0
	for _, count := range r.load.counts() {
		total += count
	}
	testbed.Eventually(t, "the old topic goes on", func() bool {
		return r.rows()+r.db.Int("SELECT count() FROM second") >= total
	})
	got := r.db.Lines(`SELECT count() = uniqExact(number) AND count() = max(number) + 1 ` +
		`AND maxIf(number, _table = 'events') < minIf(number, _table = 'second')
		FROM merge(currentDatabase(), '^(events|second)$') GROUP BY stream`)
	if strings.Join(got, "") != "1111" {
		t.Errorf("whether each partition's rows are in one table up to a point, and then in the other: %v", got)
	}
}
