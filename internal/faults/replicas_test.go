package faults

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

func TestAReplicaFailsWithAnInsertUnanswered(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	replicas := chtest.NewFetchingReplicas(t)
	replicas.Exec(fmt.Sprintf(createTable, "events", chtest.Replicated, "replicated_deduplication_window = 10000"))
	etcd, err := sharedEtcd()
	testbed.Must(t, err)
	r := newRigOn(t, etcd, kafkatest.Shared(t), replicas[0], 4)
	var inserts []*chtest.Proxy
	var links []*testbed.Proxy
	for i, replica := range replicas {
		inserts = append(inserts, chtest.NewProxy(t, replica.URL))
		links = append(links, testbed.NewProxy(t, strings.TrimPrefix(inserts[i].URL, "http://")))
	}
	r.config["clickhouse.url"] = "http://" + links[0].Addr + ",http://" + links[1].Addr
	r.join()
	r.must(r.join().Create(t.Context(), r.name, r.config))

	for i := range replicas {
		links[1-i].Cut()
		gate := chtest.NewGate(t)
		inserts[i].Inject(1, gate.HoldReply)
		testbed.Eventually(t, "an insert has landed unanswered", func() bool { return gate.Held() == 1 })
		links[1-i].Restore()
		links[i].Cut()
		gate.Open()
		rows := replicas[1-i].Int("SELECT count() FROM events")
		testbed.Eventually(t, "the other replica takes rows", func() bool {
			return replicas[1-i].Int("SELECT count() FROM events") > rows
		})
	}

	r.load.stop()
	r.awaitCaughtUp()
	replicas.Sync()
	r.verify()
}

func TestLoadingGoesOnWhileAKilledReplicaStaysDown(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	servers, replicas := chtest.NewRestartableReplicas(t, chtest.Options{})
	replicas.Exec(fmt.Sprintf(createTable, "events", chtest.Replicated, "replicated_deduplication_window = 10000"))
	etcd, err := sharedEtcd()
	testbed.Must(t, err)
	r := newRigOn(t, etcd, kafkatest.Shared(t), replicas[0], 4)
	link := testbed.NewProxy(t, strings.TrimPrefix(replicas[1].URL, "http://"))
	link.Cut()
	r.config["clickhouse.url"] = r.inserts.URL + ",http://" + link.Addr
	r.must(r.join().Create(t.Context(), r.name, r.config))
	r.awaitCaughtUp()

	// The unanswered block is then on the dead replica alone.
	replicas[1].Exec("SYSTEM STOP FETCHES")
	gate := chtest.NewGate(t)
	r.inserts.Inject(1, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		gate.HoldReply(httptest.NewRecorder(), request, server)
		panic(http.ErrAbortHandler)
	})
	testbed.Eventually(t, "an insert has landed unanswered", func() bool { return gate.Held() == 1 })
	servers[0].Kill()
	link.Restore()
	replicas[1].Exec("SYSTEM START FETCHES")
	gate.Open()
	r.db = replicas[1]
	r.awaitCaughtUp()

	r.must(servers[0].Restart(t.Context()))
	r.load.stop()
	r.awaitCaughtUp()
	testbed.EventuallyNil(t, "the replicas agree", func() error {
		return errors.Join(r.checkOn(replicas[0].Client, "events"), r.checkOn(replicas[1].Client, "events"))
	})
}
