package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

// loseReplies loses the reply to each of some blocks, and checks the table and that of its view.
func (r *rig) loseReplies(replicas chtest.Replicas, table string) {
	r.t.Helper()
	const blocks = 6
	for id := range blocks {
		r.proxy.Inject(1, chtest.CutReply)
		r.sendIDs(0, id)
		testbed.Eventually(r.t, "the reply is lost", func() bool { return r.proxy.Faulted() > id })
		r.awaitDrained()
	}
	got := fmt.Sprint(replicas.Total("SELECT count() FROM "+table), replicas.Total("SELECT count() FROM u"))
	if got != "6 6" {
		r.t.Errorf("the rows of %s and u: %s", table, got)
	}
}

func TestLostRepliesBehindAViewAndALoadBalancer(t *testing.T) {
	t.Parallel()
	replicas := chtest.NewFetchingReplicas(t)
	withView(replicas)
	// The balancer alternates inserts separately from other queries, so that a resend always reaches the other replica.
	var inserts, queries atomic.Uint32
	servers := []http.Handler{chtest.NewProxy(t, replicas[0].URL), chtest.NewProxy(t, replicas[1].URL)}
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn := &queries
		if r.URL.Query().Has("insert_deduplication_token") {
			turn = &inserts
		}
		servers[turn.Add(1)%2].ServeHTTP(w, r)
	}))
	t.Cleanup(balancer.Close)
	r := newRigOn(t, replicas[0], kafkatest.Shared(t), "")
	r.proxy = chtest.NewProxy(t, balancer.URL)
	r.store("clickhouse.url", r.proxy.URL)
	r.loseReplies(replicas, "t")
}

func TestLostRepliesBehindAViewOnAShardsReplicas(t *testing.T) {
	t.Parallel()
	servers, replicas := chtest.NewRestartableReplicas(t, chtest.Options{})
	withView(replicas)
	var shard string
	for _, s := range servers {
		shard += fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port></replica>", s.TCPPort)
	}
	front := chtest.New(t, chtest.Options{
		Config: "<remote_servers><one><shard><internal_replication>true</internal_replication>" + shard +
			"</shard></one></remote_servers>",
	})
	r := newRigOn(t, front.NewDB(t), kafkatest.Shared(t),
		"(id UInt64) ENGINE Distributed(one, "+replicas[0].Name+", t, id)")
	r.store()
	r.loseReplies(replicas, "t")
}
