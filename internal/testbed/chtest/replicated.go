package chtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"millrace/internal/testbed"
)

// Replicated is the engine for a table in NewReplicatedDB or NewReplicas.
const Replicated = "ReplicatedMergeTree('/millrace/{database}/{table}', '{replica}')"

// NewReplicatedDB makes a database that can hold Replicated tables, on one replica. It skips the test
// if there is no such server.
func NewReplicatedDB(t testing.TB) *DB {
	t.Helper()
	return newReplicas(t, 1)[0]
}

// Replicas is one database on several replicas.
type Replicas []*DB

// NewReplicas makes a database on two replicas. It skips the test if there are not two.
func NewReplicas(t testing.TB) Replicas {
	t.Helper()
	return newReplicas(t, 2)
}

// Exec runs statements on every replica. The tables that they create share their tokens but do not
// fetch each other's parts, so a row is on the replica that took it and no other.
func (r Replicas) Exec(statements ...string) {
	for _, db := range r {
		db.t.Helper()
		db.Exec(statements...)
		for _, table := range db.Lines("SELECT table FROM system.replicas WHERE database = currentDatabase()") {
			// A replica that lacks the sources of a merge fetches its result, even with fetches stopped.
			db.Exec(fmt.Sprintf("SYSTEM STOP FETCHES %s.`%s`", db.Name, table), fmt.Sprintf("SYSTEM STOP MERGES %s.`%s`", db.Name, table))
		}
	}
}

func newReplicas(t testing.TB, n int) Replicas {
	t.Helper()
	urls, err := replicaURLs()
	testbed.Must(t, err)
	if len(urls) < n {
		testbed.Skip(t, fmt.Sprintf("needs %d ClickHouse replicas with Keeper, and has %d: "+
			"list their URLs in MILLRACE_TEST_CLICKHOUSE, or put a clickhouse binary on PATH", n, len(urls)))
	}
	name := testbed.Unique("test")
	replicas := make(Replicas, n)
	for i := range replicas {
		replicas[i] = createDB(t, urls[i], name)
		t.Cleanup(replicas[i].drop)
	}
	return replicas
}

var replicaURLs = sync.OnceValues(func() ([]string, error) {
	if urls := os.Getenv("MILLRACE_TEST_CLICKHOUSE"); urls != "" {
		return strings.Split(urls, ","), nil
	}
	if _, err := exec.LookPath("clickhouse"); err == nil {
		return startReplicas(context.Background())
	}
	return nil, nil
})

const keeperXML = `<keeper_server>
<tcp_port>%d</tcp_port><server_id>1</server_id><storage_path>keeper</storage_path>
<raft_configuration><server><id>1</id><hostname>127.0.0.1</hostname><port>%d</port></server></raft_configuration>
</keeper_server>`

const replicaXML = `<zookeeper><node><host>127.0.0.1</host><port>%d</port></node></zookeeper>
<interserver_http_host>127.0.0.1</interserver_http_host><interserver_http_port>%d</interserver_http_port>
<interserver_listen_host>127.0.0.1</interserver_listen_host>
<macros><shard>1</shard><replica>r%d</replica></macros>`

// startReplicas starts two servers, the first with Keeper inside.
func startReplicas(ctx context.Context) ([]string, error) {
	ports, err := testbed.FreePorts(4)
	if err != nil {
		return nil, err
	}
	var urls []string
	for i, keeper := range []string{fmt.Sprintf(keeperXML, ports[0], ports[1]), ""} {
		s, err := Start(ctx, Options{Config: keeper + fmt.Sprintf(replicaXML, ports[0], ports[2+i], i+1)})
		if err != nil {
			return nil, err
		}
		urls = append(urls, s.URL)
	}
	return urls, nil
}
