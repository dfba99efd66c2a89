package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

// lossyRig has a Kafka of its own, whose logs can be truncated.
type lossyRig struct {
	*rig
	brokers *kafkatest.Fake
}

func newLossyRig(t *testing.T, table string) lossyRig {
	t.Parallel()
	brokers := kafkatest.NewFake(t, 1)
	return lossyRig{newRigOn(t, chtest.NewDB(t), brokers.Cluster, table), brokers}
}

// sendRange sends the ids in the half-open range [from, to), in producer batches of fifty.
func (r lossyRig) sendRange(partition, from, to int) {
	r.t.Helper()
	for ; from < to; from += 50 {
		var ids []int
		for id := from; id < min(from+50, to); id++ {
			ids = append(ids, id)
		}
		r.sendIDs(partition, ids...)
	}
}

func (r lossyRig) truncate(offset int64) {
	r.t.Helper()
	end, err := r.brokers.Truncate(r.topic, 0, offset)
	if err != nil || end != offset {
		r.t.Fatalf("the log ends at %d: %v", end, err)
	}
}

// leavePending leaves a batch in the journal of a dead worker: offsets 100-199 of partition 0, and
// ids 500-549 in partition 1.
func (r lossyRig) leavePending(landed bool) {
	r.t.Helper()
	r.sendRange(0, 0, 100)
	r.store("batch.max.ms", "500")
	r.awaitDrained()
	r.command("pause", "PAUSED")
	r.sendRange(0, 100, 200)
	r.sendRange(1, 500, 550)
	gate := chtest.NewGate(r.t)
	r.holdNextInsert(gate, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if !landed {
			server = http.NotFoundHandler()
		}
		gate.HoldReply(w, request, server)
	}, func() { r.command("resume", "RUNNING") })
	r.worker.Kill()
	gate.Open()
}

// checkIDRanges checks that the table ends up with each id of some ranges once, and with no other id.
func (r lossyRig) checkIDRanges(bounds ...int) {
	r.t.Helper()
	var ranges []string
	for i := 0; i < len(bounds); i += 2 {
		ranges = append(ranges, fmt.Sprintf("range(%d, %d)", bounds[i], bounds[i+1]))
	}
	want := r.db.Text("SELECT arrayConcat(" + strings.Join(ranges, ", ") + ")")
	r.awaitRows(allIDs, want)
	r.checkFinalRows(allIDs, want)
}

func TestATruncationUnderAPendingBatch(t *testing.T) {
	testbed.Slow(t)
	for _, c := range []struct {
		name, columns string
		landed        bool
		cut           int
		byConfig      bool
	}{
		{name: "at its start", cut: 100},
		{name: "at its start, landed", cut: 100, landed: true, byConfig: true},
		{name: "in its middle", cut: 150, byConfig: true},
		{name: "in its middle, landed", cut: 150, landed: true},
		{name: "before it", cut: 50},
		{name: "with origin columns", cut: 150, columns: ", _partition UInt32, _offset UInt64"},
		{name: "with origin columns, landed", cut: 100, landed: true, columns: ", _partition UInt32, _offset UInt64"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newLossyRig(t, "(id UInt64"+c.columns+") "+mergeTree)
			r.leavePending(c.landed)
			r.truncate(int64(c.cut))
			r.sendRange(0, 1000, 1300)
			r.sendRange(1, 550, 600)
			r.restartWorker()

			r.awaitTaskProblem("FAILED", "truncated", fmt.Sprintf("offsets %d-199", c.cut))
			r.awaitRows("SELECT countIf(id >= 1000), countIf(id BETWEEN 500 AND 599) FROM t", "0\t100")
			if c.byConfig {
				r.store("offsets.gap", "continue")
			} else {
				r.post(r.skipPath(0), "")
				// The group's commit is still ahead, which must not look like a restored etcd.
				r.restartWorker()
			}
			old := max(c.cut, 100)
			if c.landed {
				old = 200
			}
			r.checkIDRanges(0, old, 500, 600, 1000, 1300)
		})
	}
}

func TestATopicIsCreatedAgainUnderAPendingBatch(t *testing.T) {
	r := newLossyRig(t, "(id UInt64) "+mergeTree)
	r.config["offsets.gap"] = "continue"
	r.leavePending(true)
	testbed.Must(t, r.kafka.DeleteTopic(t.Context(), r.topic))
	testbed.Must(t, r.kafka.CreateTopic(t.Context(), r.topic, 4))
	r.sendRange(0, 1000, 1300)
	r.restartWorker()
	r.checkIDRanges(0, 200, 500, 550, 1000, 1300)
}

func TestRetentionUnderABatchThatTheQueryLogShowsToHaveLanded(t *testing.T) {
	r := newLossyRig(t, "(id UInt64) "+mergeTree)
	r.leavePending(true)
	testbed.Must(t, r.kafka.DeleteRecords(t.Context(), r.topic, 0, 150))
	r.restartWorker()
	r.checkIDRanges(0, 200, 500, 550)
	if counts := r.counts(); counts.Skipped != 0 {
		t.Fatalf("%+v", counts)
	}
}

func TestRetentionUnderAPendingBatch(t *testing.T) {
	for _, landed := range []bool{false, true} {
		t.Run(fmt.Sprint("landed=", landed), func(t *testing.T) {
			r := newLossyRig(t, "(id UInt64) "+mergeTree)
			r.config = r.with("clickhouse.settings.log_queries", "0")
			r.leavePending(landed)
			testbed.Must(t, r.kafka.DeleteRecords(t.Context(), r.topic, 0, 150))
			r.restartWorker()
			r.awaitTaskProblem("FAILED", "offsets 100-149", "deleted")
			r.post(r.skipPath(0), "")
			if landed {
				r.checkIDRanges(0, 200, 500, 550)
			} else {
				r.checkIDRanges(0, 100, 150, 200, 500, 550)
			}
			if counts := r.counts(); counts.Skipped != 50 {
				t.Fatalf("%+v", counts)
			}
		})
	}
}

func TestATruncationBelowAnOffsetThatWasNeverRead(t *testing.T) {
	// Each leaves partition 0 at offset 200, with nothing loaded.
	for name, place := range map[string]func(lossyRig){
		"set by hand": func(r lossyRig) {
			r.store("start.from", "latest")
			r.awaitDrained()
			r.command("stop", "STOPPED")
			call[json.RawMessage](r.rig, http.MethodPatch, "/offsets", r.offsetsBody(`{"kafka_offset": 200}`))
		},
		"start.from": func(r lossyRig) {
			r.store("start.from", "latest")
			r.awaitDrained()
		},
		"from the group": func(r lossyRig) {
			request := kmsg.NewPtrOffsetCommitRequest()
			request.Group, request.Version = "connect-"+r.name, 8
			request.Topics = []kmsg.OffsetCommitRequestTopic{{
				Topic: r.topic, TopicID: r.brokers.Hooks.TopicInfo(r.topic).TopicID,
				Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 200, LeaderEpoch: -1}},
			}}
			_, err := request.RequestWith(r.t.Context(), r.kafka.Client)
			testbed.Must(r.t, err)
			r.store()
			r.awaitDrained()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLossyRig(t, "(id UInt64) "+mergeTree)
			r.sendRange(0, 0, 200)
			place(r)
			r.command("stop", "STOPPED")
			r.truncate(100)
			r.sendRange(0, 1000, 1300)
			r.command("resume", "RUNNING")
			r.awaitTaskProblem("FAILED", "truncated", "offsets 100-199")
			r.post(r.skipPath(0), "")
			r.checkIDRanges(1000, 1300)
		})
	}
}

func TestATruncationAfterASkip(t *testing.T) {
	r := newLossyRig(t, "(id UInt64) "+mergeTree)
	r.sendRange(0, 0, 200)
	r.store()
	r.awaitDrained()
	r.truncate(150)
	r.awaitTaskProblem("FAILED", "offsets 150-199")
	r.post(r.skipPath(0), "")
	r.command("stop", "STOPPED")
	r.truncate(100)
	r.sendRange(0, 1000, 1300)
	r.command("resume", "RUNNING")
	r.awaitTaskProblem("FAILED", "offsets 100-149")
	r.post(r.skipPath(0), "")
	r.checkIDRanges(0, 200, 1000, 1300)
}

func TestAGapIsNotHiddenByAnEarlierError(t *testing.T) {
	r := newLossyRig(t, "(id UInt64) "+mergeTree)
	link := testbed.NewProxy(t, strings.TrimPrefix(r.db.URL, "http://"))
	r.store("clickhouse.url", "http://"+link.Addr)
	r.sendRange(0, 0, 50)
	r.awaitDrained()
	// With connections refused, no insert can have landed.
	link.Close()
	r.sendRange(0, 50, 150)
	testbed.Eventually(t, "the partition waits for ClickHouse", func() bool {
		partitions, _ := r.worker.Partitions(t.Context(), r.name)
		return len(partitions) > 0 && strings.Contains(partitions[0].Error, link.Addr)
	})
	testbed.Must(t, r.kafka.DeleteRecords(t.Context(), r.topic, 0, 100))
	r.awaitTaskProblem("FAILED", "offsets 50-99", "deleted")
}

func TestATopicIsCreatedAgainBetweenTwoFetches(t *testing.T) {
	r := newLossyRig(t, "(id UInt64) "+mergeTree)
	r.sendIDs(0, 1, 2)
	// After a slow first answer, the reader trusts the topic id in that answer for longer.
	hooks, fetches := r.brokers.Hooks, 0
	fetching, refilled := make(chan struct{}), make(chan struct{})
	hooks.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		switch fetches++; fetches {
		case 1:
			hooks.SleepControl(func() { time.Sleep(time.Second) })
		case 2:
			close(fetching)
			hooks.SleepControl(func() { <-refilled })
		}
		return nil, nil, false
	})
	r.store("offsets.gap", "continue")
	<-fetching
	testbed.Must(t, r.kafka.DeleteTopic(t.Context(), r.topic))
	testbed.Must(t, r.kafka.CreateTopic(t.Context(), r.topic, 4))
	r.sendIDs(0, 10, 11, 12, 13)
	close(refilled)
	r.awaitRows("SELECT count() FROM t WHERE id = 10", "1")
	r.checkFinalRows("SELECT groupArray(id) FROM (SELECT id FROM t WHERE id >= 10 ORDER BY id)", "[10,11,12,13]")
}
