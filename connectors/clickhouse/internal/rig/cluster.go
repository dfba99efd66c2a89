package rig

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// Cluster is two servers. The first is both a shard and the way in.
type Cluster struct {
	First, Second *chtest.Server
	// Link leads from the first to the second.
	Link *testbed.Proxy
}

// NewCluster starts both servers.
func NewCluster(t *testing.T) Cluster {
	c := Cluster{Second: chtest.New(t, chtest.Options{})}
	c.Link = testbed.NewProxy(t, testbed.Addr(c.Second.TCPPort))
	_, port, _ := strings.Cut(c.Link.Addr, ":")
	here := "<replica><host>127.0.0.1</host><port>{tcp_port}</port></replica>"
	there := "<replica><host>127.0.0.1</host><port>" + port + "</port></replica>"
	c.First = chtest.New(t, chtest.Options{
		Config: fmt.Sprintf("<remote_servers><two><shard>%s</shard><shard>%s</shard></two>"+
			"<replicas><shard>%[1]s%[2]s</shard></replicas>"+
			"<twice><shard>%[2]s</shard><shard>%[2]s</shard></twice></remote_servers>", here, there),
		Users: User("loader", append(DocumentedGrants("SELECT, INSERT ON *.*"), "SELECT ON system.clusters",
			"REMOTE ON *.*", "SELECT ON system.query_log")...),
	})
	return c
}

// SetUp makes the same tables on both servers, and returns a rig for each.
func (c Cluster) SetUp(t *testing.T, statements ...string) (first, second *Rig) {
	db := c.First.NewDB(t)
	other := c.Second.NewDB(t)
	other.Exec("RENAME DATABASE " + other.Name + " TO " + db.Name)
	other.Name, other.Database = db.Name, db.Name
	db.Exec(statements...)
	other.Exec(statements...)
	return New(t, db, clickhouse.Options{User: "loader", Password: Password}), New(t, other, clickhouse.Options{})
}

// Distributed returns the statement for a Distributed table over the table "part".
func Distributed(name, cluster, key string) string {
	return fmt.Sprintf("CREATE TABLE %s AS part ENGINE = Distributed(%s, currentDatabase(), part, %s)", name, cluster, key)
}
