package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/workertest"
)

// gauge returns a metric of the rig's connector, or -1 if it is absent.
func (r *rig) gauge(name string) float64 {
	r.t.Helper()
	_, text, err := r.worker.Raw(r.t.Context(), http.MethodGet, "/metrics", nil)
	testbed.Must(r.t, err)
	found := regexp.MustCompile(`(?m)^millrace_` + name + `\{connector="` + r.name + `"\} (\S+)$`).FindSubmatch(text)
	if found == nil {
		return -1
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	testbed.Must(r.t, err)
	return value
}

func TestAnOpenTransactionCountsAsLagAndIsNamed(t *testing.T) {
	testbed.Slow(t)
	const behind = 50_000
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.sendIDs(0, 0, 1)
	producer := r.kafka.NewClient(t, kgo.TransactionalID(testbed.Unique("producer")),
		kgo.TransactionTimeout(2*testbed.Timeout))
	testbed.Must(t, producer.BeginTransaction())
	first := &kgo.Record{Topic: r.topic, Value: idMessage(2)}
	testbed.Must(t, producer.ProduceSync(t.Context(), first).FirstErr())
	testbed.Must(t, r.kafka.Fill(t.Context(), r.topic, 1, 3, 3+behind, idMessage))
	r.store()

	testbed.EventuallyNil(t, "the lag counts what waits", func() error {
		partitions, err := r.worker.Partitions(t.Context(), r.name)
		lag := r.gauge("lag_records")
		if err == nil && (lag != behind+1 || len(partitions) == 0 || partitions[0].Lag != behind+1) {
			return fmt.Errorf("the metric is %v, and the partitions are %+v", lag, partitions)
		}
		return err
	})
	if trace := call[workertest.Status](r, http.MethodGet, "/status", "").Tasks[0].Trace; trace != "" {
		t.Errorf("a young transaction gives the trace %q", trace)
	}
	r.awaitTaskProblem("RUNNING", "open transaction", "offset 2 ", fmt.Sprint("producer id ", first.ProducerID))
	if stalled, age := r.gauge("stalled_seconds"), r.gauge("lag_seconds"); stalled < 5 || age < 5 {
		t.Errorf("stalled for %v s, with a lag of %v s", stalled, age)
	}

	testbed.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	r.checkEachOnce(3 + behind)
	testbed.Eventually(t, "no lag is left", func() bool {
		return r.gauge("lag_records") == 0 && r.gauge("stalled_seconds") == 0
	})
}
