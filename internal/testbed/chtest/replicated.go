package chtest

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// NewReplicas makes a database on two replicas that the package's tests share. It skips the test if
// there are not two.
func NewReplicas(t testing.TB) Replicas {
	t.Helper()
	return newReplicas(t, 2)
}

// NewFetchingReplicas is NewReplicas for a test that needs them to fetch each other's parts.
func NewFetchingReplicas(t testing.TB) Replicas {
	t.Helper()
	replicas := NewReplicas(t)
	if !replicas.CanFetch() {
		t.Skip(cannotFetch)
	}
	return replicas
}

const cannotFetch = "needs replicas that fetch each other's parts: set " + releaseVariable + " to 25.8"

// CanFetch reports whether the replicas fetch each other's parts. The embedded engine's replicas only
// share their tokens, so a row is on the replica that took it and no other.
func (r Replicas) CanFetch() bool {
	_, err := r[0].Query(context.Background(), "SELECT getServerPort('interserver_http_port')")
	return err == nil
}

// Exec runs statements on every replica.
func (r Replicas) Exec(statements ...string) {
	canFetch := r.CanFetch()
	for _, db := range r {
		db.t.Helper()
		db.Exec(statements...)
		if !canFetch {
			// A replica that lacks the sources of a merge fetches its result, even with fetches stopped.
			db.onReplicatedTables("SYSTEM STOP FETCHES %s")
			db.onReplicatedTables("SYSTEM STOP MERGES %s")
		}
	}
}

// Sync waits until every replica has the parts of the others.
func (r Replicas) Sync() {
	for _, db := range r {
		db.t.Helper()
		db.onReplicatedTables("SYSTEM SYNC REPLICA %s LIGHTWEIGHT")
	}
}

// Total returns a count or a sum over all rows of a table, whichever replica took them.
func (r Replicas) Total(sql string) int {
	r[0].t.Helper()
	if r.CanFetch() {
		r.Sync()
		return r[0].Int(sql)
	}
	total := 0
	for _, db := range r {
		total += db.Int(sql)
	}
	return total
}

func (db *DB) onReplicatedTables(statement string) {
	db.t.Helper()
	for _, table := range db.Lines("SELECT table FROM system.replicas WHERE database = currentDatabase()") {
		db.Exec(fmt.Sprintf(statement, db.Name+".`"+table+"`"))
	}
}

func newReplicas(t testing.TB, n int) Replicas {
	t.Helper()
	name := testbed.Unique("test")
	replicas := make(Replicas, n)
	for i := range replicas {
		replicas[i] = createDB(t, sharedReplicaURL(t, i), name)
		t.Cleanup(replicas[i].drop)
	}
	return replicas
}

var sharedReplicas = [...]func() (*Server, error){
	sync.OnceValues(startSharedReplica), sync.OnceValues(startSharedReplica),
}

func startSharedReplica() (*Server, error) { return startReplica(context.Background(), Options{}) }

func sharedReplicaURL(t testing.TB, i int) string {
	t.Helper()
	b, err := chosenBuild()
	testbed.Must(t, err)
	if listed := os.Getenv("MILLRACE_TEST_CLICKHOUSE"); listed != "" && b.wheel == nil {
		urls := strings.Split(listed, ",")
		if i >= len(urls) {
			testbed.Skip(t, "needs two replicas in MILLRACE_TEST_CLICKHOUSE")
		}
		return urls[i]
	}
	if b.embedded() {
		t.Skip("needs Replicated tables, which the embedded engine lacks: set " + releaseVariable + " to 25.8")
	}
	s, err := sharedReplicas[i]()
	testbed.Must(t, err)
	return s.URL
}

const replicaXML = `<zookeeper><node><host>127.0.0.1</host><port>%[1]d</port></node></zookeeper>
<interserver_http_host>127.0.0.1</interserver_http_host><interserver_http_port>%[2]d</interserver_http_port>
<interserver_listen_host>127.0.0.1</interserver_listen_host>
<macros><shard>1</shard><replica>r%[2]d</replica></macros>`

func startReplica(ctx context.Context, options Options) (*Server, error) {
	keeper, keeperErr := sharedKeeper()
	ports, portsErr := testbed.FreePorts(1)
	if err := errors.Join(keeperErr, portsErr); err != nil {
		return nil, err
	}
	options.Config += fmt.Sprintf(replicaXML, keeper, ports[0])
	return Start(ctx, options)
}
