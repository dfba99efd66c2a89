package faults

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

func TestAReplicaFailsWithAnInsertUnanswered(t *testing.T) {
	t.Parallel()
	replicas := chtest.NewReplicas(t)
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
		testbed.Eventually(t, "the other replica takes rows", func() bool { return replicas[1-i].Int("SELECT count() FROM events") > rows })
	}

	// These replicas do not fetch each other's parts, so the table is what both hold.
	r.load.stop()
	r.db = chtest.NewDB(t)
	var both []string
	for _, replica := range replicas {
		query := url.QueryEscape("SELECT stream, number, _block_number, _block_offset FROM " + replica.Name + ".events FORMAT TSV")
		both = append(both, "SELECT * FROM url('"+replica.URL+"/?query="+query+"', TSV, 'stream String, number Int64, _block_number UInt64, _block_offset UInt64')")
	}
	r.db.Exec("CREATE VIEW events AS " + strings.Join(both, " UNION ALL "))
	r.verify()
}
