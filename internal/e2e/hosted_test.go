package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/kafka"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestAClusterThatTakesOnlyGzipAndCapsRetention(t *testing.T) {
	t.Parallel()
	const gzip = 1
	fake := kafkatest.NewFake(t, 1)
	r := newRigOn(t, chtest.NewDB(t), fake.Cluster, "(id UInt64) "+mergeTree)
	fake.TakeOnly(gzip, kerr.UnsupportedForMessageFormat)
	fake.Enforce(func(_ int16, settings map[string]string) bool {
		return slices.Contains([]string{"", "604800000"}, settings["retention.ms"])
	})
	r.store("errors.tolerance", "all")

	const warning = "deletes dead letters after 7 days"
	body := `{"id": 1}` + "\n" + `{"id": "x"}` + "\nno JSON\n" + `{"id": 2}`
	status, reply, err := r.worker.Raw(t.Context(), http.MethodPost, "/v0/events?wait=true&name="+r.name, []byte(body))
	if err != nil || status >= 300 || !strings.Contains(string(reply), warning) {
		t.Fatalf("got %d %s, %v", status, reply, err)
	}
	r.awaitRows("SELECT id FROM t ORDER BY id", "1", "2")
	if letters := call[[]struct{}](r, http.MethodGet, "/dead-letters", ""); len(letters) != 2 {
		t.Errorf("there are %d dead letters", len(letters))
	}
	if log := call[json.RawMessage](r, http.MethodGet, "/log", ""); !strings.Contains(string(log), warning) {
		t.Errorf("the log is %s", log)
	}
}

// The simulation does the same for a task over several minutes.
func TestAnIdleWorkerAsksClickHouseNothing(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	r := newRigOn(t, chtest.NewDB(t), fake.Cluster, "(id UInt64) "+mergeTree)
	var requests, lookups atomic.Int64
	counting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		r.proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(counting.Close)
	fake.Hooks.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		lookups.Add(1)
		return nil, nil, false
	})
	r.fill(0, 8)
	r.store("clickhouse.url", counting.URL)
	r.checkEachOnce(8)

	group := kafka.Open(kafka.Options{Brokers: fake.Addrs, Group: "connect-" + r.name})
	defer group.Close()
	for number := range int32(4) {
		p := topic.Partition{Topic: r.topic, Number: number}
		testbed.Eventually(t, "the group has caught up", func() bool {
			commits, _ := group.Commits(t.Context(), []topic.Partition{p})
			return commits[p].Offset == 2
		})
	}

	before := requests.Load()
	for _, path := range []string{
		"/connectors/" + r.name + "/status", "/connectors/" + r.name + "/partitions", "/connectors?expand=status",
		"/cluster", "/metrics",
	} {
		if status, reply, err := r.worker.Raw(t.Context(), http.MethodGet, path, nil); err != nil || status != http.StatusOK {
			t.Fatalf("%s: %d %s, %v", path, status, reply, err)
		}
	}
	// Each of the leader's rounds begins by listing the topics.
	until := lookups.Load() + 2
	testbed.Eventually(t, "the leader has made a whole round", func() bool { return lookups.Load() >= until })
	if asked := requests.Load() - before; asked > 0 {
		t.Errorf("ClickHouse got %d requests", asked)
	}
}
