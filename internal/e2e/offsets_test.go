package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/workertest"
)

func (r *rig) offsetsBody(offset string) string {
	return fmt.Sprintf(`{"offsets": [{"partition": {"kafka_topic": %q, "kafka_partition": "0"}, "offset": %s}]}`,
		r.topic, offset)
}

func (r *rig) deleteRecords(partition int32, before int64) {
	r.t.Helper()
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.TimeoutMillis = 30_000
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: r.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}},
	}}
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client)
	if err != nil || response.Topics[0].Partitions[0].ErrorCode != 0 {
		r.t.Fatalf("%+v: %v", response, err)
	}
}

func TestOnlyCommittedTransactionsLoad(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	producer := r.kafka.NewClient(t, kgo.TransactionalID(r.name))
	for id, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		testbed.Must(t, producer.BeginTransaction())
		testbed.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Value: idMessage(id)}).FirstErr())
		testbed.Must(t, producer.EndTransaction(t.Context(), end))
	}
	r.awaitRows(allIDs, "[1,3]")
	r.checkFinalRows(allIDs, "[1,3]")
}

func TestStartFromLatestMissesNothingLater(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.sendIDs(0, 1)
	r.store("start.from", "latest")
	r.sendIDs(0, 2)
	r.checkFinalRows(allIDs, "[2]")
}

func TestOffsetsOutliveTheConnectorAndCanBeChanged(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	for id := range 3 {
		r.kafka.SendRecords(t, &kgo.Record{
			Topic: r.topic, Value: idMessage(id), Timestamp: start.Add(time.Duration(id) * time.Minute),
		})
	}
	r.store()
	r.awaitDrained()
	testbed.Must(t, r.worker.Delete(t.Context(), r.name))
	r.checkRefused(http.MethodGet, "/status", "", http.StatusNotFound, "not found")
	r.store()
	r.checkFinalRows(allIDs, "[0,1,2]")
	r.checkRefused(http.MethodPatch, "/offsets", r.offsetsBody(`{"kafka_offset": 2}`), http.StatusBadRequest, "STOPPED")

	for _, change := range []struct{ method, body, want string }{
		{http.MethodPatch, r.offsetsBody(`{"kafka_offset": "2"}`), "[0,1,2,2]"},
		{
			http.MethodPatch,
			r.offsetsBody(`{"timestamp": "` + start.Add(time.Second).Format(time.RFC3339) + `"}`), "[0,1,1,2,2,2]",
		},
		{http.MethodPatch, r.offsetsBody("null"), "[0,0,1,1,1,2,2,2,2]"},
		{http.MethodDelete, "", "[0,0,0,1,1,1,1,2,2,2,2,2]"},
	} {
		r.command("stop", "STOPPED")
		r.checkRefused(http.MethodPatch, "/offsets", r.offsetsBody(`{"kafka_offset": 99}`),
			http.StatusBadRequest, "from 0 to 3")
		call[json.RawMessage](r, change.method, "/offsets", change.body)
		r.command("resume", "RUNNING")
		r.awaitRows(allIDs, change.want)
		r.checkFinalRows(allIDs, change.want)
	}
	got := call[struct{ Offsets []json.RawMessage }](r, http.MethodGet, "/offsets", "").Offsets
	if want := fmt.Sprintf(`{"partition":{"kafka_topic":%q,"kafka_partition":0},"offset":{"kafka_offset":3}}`,
		r.topic); len(got) != 4 || string(got[0]) != want {
		t.Fatalf("%s", got)
	}
}

func TestRetentionThatOvertakesIsNamed(t *testing.T) {
	for name, accept := range map[string]func(*rig){
		"by command": func(r *rig) { r.post(r.skipPath(0), "") },
		"by config":  func(r *rig) { r.store("offsets.gap", "continue") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "(id UInt64) "+mergeTree)
			r.store()
			r.fill(0, 40)
			r.awaitDrained()
			r.command("pause", "PAUSED")
			r.fill(40, 88)
			r.deleteRecords(0, 20)
			r.command("resume", "RUNNING")
			r.awaitTaskProblem("FAILED", "10", "19")
			accept(r)
			r.checkFinalRows("SELECT groupArray(intDiv(id, 4)) FROM (SELECT id FROM t WHERE id % 4 = 0 AND id >= 36 "+
				"ORDER BY id)", "[9,20,21]")
			if counts := r.counts(); counts.Skipped != 10 {
				t.Fatalf("%+v", counts)
			}
		})
	}
}

func TestARecreatedTopicIsNamed(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	r.sendIDs(0, 1, 2)
	r.awaitDrained()
	r.command("pause", "PAUSED")
	testbed.Must(t, r.kafka.DeleteTopic(t.Context(), r.topic))
	testbed.EventuallyNil(t, "the topic is back", func() error { return r.kafka.CreateTopic(t.Context(), r.topic, 4) })
	r.kafka.Client.PurgeTopicsFromClient(r.topic)
	r.sendIDs(0, 3, 4, 5)
	r.command("resume", "RUNNING")
	r.awaitTaskProblem("FAILED", "created")
	r.store("offsets.gap", "continue")
	r.checkFinalRows(allIDs, "[1,2,3,4,5]")
}

func TestOffsetsAreCommittedToTheGroup(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	r.sendIDs(0, 1, 2, 3)
	testbed.EventuallyNil(t, "every partition has its commit", func() error {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group = "connect-" + r.name
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: r.topic, Partitions: []int32{0, 3}}}
		response, err := request.RequestWith(t.Context(), r.kafka.Client)
		if err != nil || len(response.Topics) == 0 {
			return fmt.Errorf("%+v: %w", response, err)
		}
		for _, p := range response.Topics[0].Partitions {
			if p.Offset != int64(3-p.Partition) {
				return fmt.Errorf("%+v", p)
			}
		}
		return nil
	})
}

func TestALiveConsumerOfTheGroupIsWaitedFor(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.sendIDs(0, 1, 2)
	old := r.kafka.NewClient(t, kgo.ConsumerGroup("connect-"+r.name), kgo.ConsumeTopics(r.topic), kgo.DisableAutoCommit())
	for read := 0; read < 2; {
		read += old.PollFetches(t.Context()).NumRecords()
	}
	testbed.Must(t, old.CommitUncommittedOffsets(t.Context()))
	r.store()
	testbed.Eventually(t, "the connector waits", func() bool {
		status := call[workertest.Status](r, http.MethodGet, "/status", "")
		return status.Connector.State == "FAILED" && strings.Contains(status.Connector.Trace, "member")
	})
	r.sendIDs(0, 3)
	old.LeaveGroup()
	r.checkFinalRows(allIDs, "[3]")
}
