package e2e

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

func TestASecretFileIsReadAgainWhenItRotates(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	secrets := t.TempDir()
	rotate := func(password string) {
		testbed.Must(t, os.WriteFile(filepath.Join(secrets, "password"), []byte(password+"\n"), 0o600))
	}
	rotate("right")
	server := chtest.New(t,
		chtest.Options{Users: "<loader><password>right</password><networks><ip>127.0.0.1</ip></networks></loader>"})
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "(id UInt64) "+mergeTree, "--secrets-dir", secrets)
	r.store("clickhouse.user", "loader", "clickhouse.password", "${file:password}")
	rotate("wrong")
	sent := 0
	testbed.Eventually(t, "the new password is refused", func() bool {
		r.sendIDs(0, sent)
		sent++
		status, _ := r.worker.Status(t.Context(), r.name)
		return len(status.Tasks) > 0 && status.Tasks[0].State == "FAILED"
	})
	rotate("right")
	r.checkEachOnce(sent)
}

func TestAShardThatIsDownHoldsTheCommit(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	far := chtest.New(t, chtest.Options{})
	link := testbed.NewProxy(t, testbed.Addr(far.TCPPort))
	_, port, _ := net.SplitHostPort(link.Addr)
	shard := func(port string) string {
		return "<shard><replica><host>127.0.0.1</host><port>" + port + "</port></replica></shard>"
	}
	near := chtest.New(t,
		chtest.Options{Config: "<remote_servers><two>" + shard("{tcp_port}") + shard(port) + "</two></remote_servers>"})
	for _, key := range []string{"id % 2", "rand()"} {
		t.Run(key, func(t *testing.T) {
			db, part := near.NewDB(t), "(id UInt64) "+mergeTree
			db.Exec("CREATE TABLE part " + part)
			testbed.Must(t, far.Run(t.Context(), "CREATE DATABASE "+db.Name, "CREATE TABLE "+db.Name+".part "+part))
			r := newRigOn(t, db, kafkatest.Shared(t), "AS part ENGINE Distributed(two, currentDatabase(), part, "+key+")")
			r.store("batch.max.rows", "10")
			// The shard goes down with the insert on its way, and the replies to the next ones are lost.
			gate := chtest.NewGate(t)
			r.holdNextInsert(gate, gate.Hold, func() { r.fill(0, 200) })
			link.Cut()
			r.proxy.Inject(3, chtest.CutReply)
			gate.Open()
			testbed.Eventually(t, "loading waits", func() bool { return r.counts().Retries > 0 })
			link.Restore()
			r.checkEachOnce(200)
		})
	}
}
