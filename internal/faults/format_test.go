package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
)

func TestAWorkerResendsABatchOfFormat1WithItsToken(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := &rig{
		t: t, name: "c", etcd: etcdtest.NewCluster(t, 1), kafka: kafkatest.NewFake(t, 1).Cluster, db: chtest.NewDB(t),
	}
	etcd := etcdtest.Dial(t, r.etcd.URLs())
	_, lease := etcdtest.Load(t, etcd, "../../coordinator/testdata/format-1.txt")
	_, err := etcd.Revoke(t.Context(), lease)
	r.must(err)

	r.must(r.kafka.CreateTopic(t.Context(), "events", 2))
	for number := range 6 {
		r.kafka.SendRecords(t, stream{name: "a", topic: "events"}.record(number),
			stream{name: "b", topic: "events", partition: 1}.record(number))
	}
	r.db.Exec("CREATE DATABASE golden", fmt.Sprintf(createTable, "golden.events", "MergeTree", plainWindow),
		"INSERT INTO golden.events (stream, number) SETTINGS insert_deduplication_token = "+
			"'9f2c4e6a8b0d1f3355779bbddff00112233445566778899aabbccddeeff01234' VALUES ('a', 2), ('a', 3)")
	defer r.db.Exec("DROP DATABASE golden SYNC")
	defaults := filepath.Join(t.TempDir(), "defaults.yaml")
	r.must(os.WriteFile(defaults, []byte("clickhouse.url: "+r.db.URL), 0o600))
	w := r.join("--cluster", "default", "--defaults", defaults)

	// The recorded deduplication state is of another table, so the batch is resent only on an operator's command.
	r.awaitState(w, "FAILED", "GOLDENBATCH is in doubt")
	r.must(w.Call(t.Context(), http.MethodPost, "/connectors/c/batches/GOLDENBATCH/resolve",
		map[string]string{"action": "resend"}, nil))
	testbed.Eventually(t, "the last rows land", func() bool {
		return r.db.Int("SELECT countIf(number = 5) FROM golden.events") == 2
	})
	const want = "a2 a3 a4 a5 b1 b2 b3 b4 b5"
	got := r.db.Text("SELECT arrayStringConcat(arraySort(groupArray(concat(stream, number))), ' ') FROM golden.events")
	if got != want {
		t.Errorf("the table has %s, want %s", got, want)
	}
}
