package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
)

// asFirstRelease makes a dead worker's pending block look as if the first release had written it, by removing the
// version of the conversion rules. It returns the block's token.
func asFirstRelease(t *testing.T, etcd *clientv3.Client) (token string) {
	journals, err := etcd.Get(t.Context(), "/millrace/default/journals/", clientv3.WithPrefix())
	testbed.Must(t, err)
	for _, journal := range journals.Kvs {
		if before, after, found := strings.Cut(string(journal.Value), `,"rules":1`); found {
			_, err := etcd.Put(t.Context(), string(journal.Key), before+after)
			testbed.Must(t, err)
			return regexp.MustCompile(`"token":"(\w+)"`).FindStringSubmatch(before)[1]
		}
	}
	t.Fatal("no block is pending")
	return ""
}

// The first release stored the bare number 20240506 as a time in 1970, and so in another partition.
func TestABlockOfTheFirstReleaseWhoseValuesAreNowReadOtherwise(t *testing.T) {
	testbed.Slow(t)
	const byMonth, old, right = "PARTITION BY toYYYYMM(at)", "1970-08-23", "2024-05-06"
	for name, c := range map[string]struct {
		columns, partitionKey, message string
		// landed holds the settings of the first attempt, if it landed.
		landed, doubt, want string
	}{
		"landed, and in the query log": {partitionKey: byMonth, message: "20240506", landed: "log_queries = 1", want: old},
		"landed, with no trace": {
			partitionKey: byMonth, message: "20240506", landed: "log_queries = 0",
			doubt: "read some values otherwise", want: old,
		},
		"landed, with no partitions": {message: "20240506", landed: "log_queries = 0", want: old},
		"lost, with origin columns": {
			columns: ", " + originColumns, partitionKey: byMonth, message: "20240506", want: right,
		},
		"lost, and read as it was before": {partitionKey: byMonth, message: `"2024-05-06"`, want: right},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := etcdtest.NewCluster(t, 1).URLs()
			table := fmt.Sprintf("(at DateTime('UTC')%s) ENGINE MergeTree %s ORDER BY at %s", c.columns,
				c.partitionKey, chtest.Window)
			r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), table, "--etcd", etcd)
			r.store()
			r.loseInsert(func() { r.send(0, `{"at": `+c.message+`}`) })
			token := asFirstRelease(t, etcdtest.Dial(t, etcd))
			if c.landed != "" {
				r.db.Settings = url.Values{"query_id": {"millrace-" + token}}
				r.db.Exec("INSERT INTO t (at) SETTINGS insert_deduplication_token = '" + token + "', " + c.landed +
					" VALUES (20240506)")
				r.db.Settings = nil
			}
			r.restartWorker()
			if c.doubt != "" {
				r.awaitTaskProblem("FAILED", c.doubt)
				r.resolve(r.awaitBatchInDoubt(), "assume-landed")
			}
			r.checkFinalRows("SELECT toDate(at) FROM t", c.want)
		})
	}
}
