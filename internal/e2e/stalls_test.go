package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

// awaitReply waits until a route's reply contains a text.
func (r *rig) awaitReply(path, text string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, path+" has "+text, func() error {
		_, reply, err := r.worker.Raw(r.t.Context(), http.MethodGet, path, nil)
		if err == nil && !strings.Contains(string(reply), text) {
			err = fmt.Errorf("it has %s", reply)
		}
		return err
	})
}

// awaitWait waits until the status, the log and the metrics all have a wait.
func (r *rig) awaitWait(cause, words string) {
	r.t.Helper()
	r.awaitTaskProblem("RUNNING", words)
	r.awaitReply("/connectors/"+r.name+"/log", words)
	r.awaitReply("/metrics", fmt.Sprintf("millrace_waiting{cause=%q,connector=%q} 1", cause, r.name))
}

func TestAnInsertThatHangsIsReportedAlsoWhilePausing(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	gate := chtest.NewGate(t)
	r.holdNextInsert(gate, gate.Hold, func() { r.sendIDs(0, 0) })
	r.awaitWait("clickhouse", "an insert into "+r.db.Name+".t has been under way for")
	r.command("pause", "RUNNING")
	r.awaitReply("/overview", `replicated\npausing`)
	gate.Open()
	r.command("pause", "PAUSED")
	r.sendIDs(0, 1)
	r.awaitReply("/connectors/"+r.name+"/log", "records wait until the connector is resumed")
	r.command("resume", "RUNNING")
	r.checkEachOnce(2)
}

func TestAFetchThatHangsIsReported(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	kafka := kafkatest.NewFake(t, 1)
	r := newRigOn(t, chtest.NewDB(t), kafka.Cluster, "(id UInt64) "+mergeTree)
	r.store()
	r.sendIDs(0, 0)
	r.checkEachOnce(1)
	thawed := make(chan struct{})
	kafka.Hooks.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		kafka.Hooks.SleepControl(func() {
			select {
			case <-thawed:
			case <-t.Context().Done():
			}
		})
		return nil, nil, false
	})
	// This record ends the fetch that was already waiting at the broker.
	r.sendIDs(0, 1)
	r.awaitWait("kafka", "Kafka has not served a fetch for")
	close(thawed)
	r.sendIDs(0, 2)
	r.checkEachOnce(3)
}

func TestARateLimitIsReported(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	// One message cannot be split, so the next batch must wait for a minute.
	r.send(0, strings.Repeat(`{"id": 1}`+"\n", 60))
	r.store("rate.max.rows", "1")
	r.awaitRows("SELECT count() FROM t", "60")
	r.sendIDs(0, 2)
	r.awaitWait("rate.max.rows", "records wait because of rate.max.rows=1")
}
