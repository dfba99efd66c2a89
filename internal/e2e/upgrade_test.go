package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"millrace/connectors/clickhouse"
	"millrace/connectors/kafka"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// testdata/upgrade holds what the first release had stored when it was killed. Its connector "events"
// had loaded the ids 0, 2 and 4, and made dead letters of 1 and 3. It had sent 5 and 7 without hearing
// back, and not yet the dead letter of 6. A paused connector "twin" has the same topic and table.
// If a test fails on these files, change the code and not the files.
const storedToken = "43da8fddfac1b10ebd08c7be13e8c538b10d723c7fead848eea0124dde2f9ee1"

func storedLines[Line any](t *testing.T, name string) (lines []Line) {
	text, err := os.ReadFile(filepath.Join("testdata", "upgrade", name))
	testbed.Must(t, err)
	for line := range strings.Lines(string(text)) {
		var parsed Line
		testbed.Must(t, json.Unmarshal([]byte(line), &parsed))
		lines = append(lines, parsed)
	}
	return lines
}

// restoreKafka returns the id that the topic has here.
func restoreKafka(t *testing.T, brokers *kafkatest.Cluster) (topicID string) {
	testbed.Must(t, brokers.CreateTopic(t.Context(), "events", 2))
	testbed.Must(t, brokers.CreateTopic(t.Context(), "millrace-dlq-events", 1))
	for _, stored := range storedLines[struct {
		Topic, Key, Value string
		Partition         int32
		Millis            int64
		Headers           [][2]string
	}](t, "records.ndjson") {
		record := &kgo.Record{
			Topic: stored.Topic, Partition: stored.Partition, Value: []byte(stored.Value),
			Timestamp: time.UnixMilli(stored.Millis),
		}
		if stored.Key != "" {
			record.Key = []byte(stored.Key)
		}
		for _, header := range stored.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		brokers.SendRecords(t, record)
	}
	client := kafka.Open(kafka.Options{Brokers: brokers.Addrs})
	defer client.Close()
	topics, err := client.Topics(t.Context(), []string{"events"})
	testbed.Must(t, err)
	// The metadata goes in as it was written, which the client of this release would not do.
	old := brokers.NewClient(t, kgo.MaxVersions(kversion.V2_8_0()))
	for _, stored := range storedLines[struct {
		Group, Topic, Metadata string
		Partition              int32
		Offset                 int64
	}](t, "commits.ndjson") {
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group = stored.Group
		request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: stored.Topic,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{
				{Partition: stored.Partition, Offset: stored.Offset, LeaderEpoch: -1, Metadata: &stored.Metadata},
			}}}
		response, err := request.RequestWith(t.Context(), old)
		if err != nil || response.Topics[0].Partitions[0].ErrorCode != 0 {
			t.Fatalf("%+v: %v", response, err)
		}
	}
	return topics[0].ID
}

// restoreEtcd changes only what names the servers of the recording: the ids of the topic, the table
// and its server, the database, and that server's release and clock.
func restoreEtcd(t *testing.T, db *chtest.DB, topicID string) (urls string) {
	client := clickhouse.Open(clickhouse.Options{URLs: []string{db.URL}, Database: db.Name, User: "default"})
	defer client.Close()
	state, err := client.InspectNow(t.Context(), dbname.Table{Database: db.Name, Name: "t"})
	testbed.Must(t, err)
	table := state.Dedup.Tables[0]
	stored, err := os.ReadFile(filepath.Join("testdata", "upgrade", "etcd.txt"))
	testbed.Must(t, err)
	file := filepath.Join(t.TempDir(), "etcd.txt")
	testbed.Must(t, os.WriteFile(file, []byte(strings.NewReplacer(
		"FNzG_-HI0NcRHRSN5sXQ_A", topicID, "upgrade", db.Name,
		"cf69e273-95a8-4cb8-9f85-2354536b993c", table.UUID, "621c258567d3a0d6", table.Server,
		`"release":"26.7"`, fmt.Sprintf(`"release":%q`, table.Release),
		"2027-01-02T17:40:24.797Z", state.Dedup.Time.Format(time.RFC3339Nano),
		`"clock":1798911624797,"uptime":7`, fmt.Sprintf(`"clock":%d,"uptime":%d`, table.Clock, table.Uptime),
	).Replace(string(stored))), 0o600))

	urls = etcdtest.NewCluster(t, 1).URLs()
	etcd := etcdtest.Dial(t, urls)
	_, lease := etcdtest.Load(t, etcd, file)
	_, err = etcd.Revoke(t.Context(), lease)
	testbed.Must(t, err)
	return urls
}

func TestAnUpgradeFinishesWhatTheFirstReleaseLeft(t *testing.T) {
	for name, landed := range map[string]bool{"the reply was lost": true, "the insert was lost": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, brokers := chtest.NewDB(t), kafkatest.NewFake(t, 1).Cluster
			db.Exec("CREATE TABLE t (id UInt64, n UInt8) "+mergeTree, "INSERT INTO t VALUES (0, 1), (2, 1), (4, 1)")
			etcd := restoreEtcd(t, db, restoreKafka(t, brokers))
			if landed {
				db.Exec("INSERT INTO t SETTINGS insert_deduplication_token = '" + storedToken + "' VALUES (5, 1), (7, 1)")
			}
			r := &rig{t: t, db: db, proxy: chtest.NewProxy(t, db.URL), kafka: brokers, name: "events", topic: "events"}
			var tokens sync.Map
			r.proxy.Inject(-1, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				tokens.Store(request.URL.Query().Get("insert_deduplication_token"), true)
				server.ServeHTTP(w, request)
			})
			defaults := filepath.Join(t.TempDir(), "defaults.yaml")
			testbed.Must(t, os.WriteFile(defaults, []byte("clickhouse.url: "+r.proxy.URL), 0o600))
			r.worker = workertest.New(t, "--etcd", etcd, "--kafka", brokers.Brokers(), "--defaults", defaults)

			r.checkFinalRows(allIDs, "[0,2,4,5,7]")
			for token := range tokens.Range {
				if token != storedToken {
					t.Errorf("the block was sent with the token %s", token)
				}
			}
			r.pipe("total.ndjson?from=5", http.StatusOK, `"rows":`, "2")

			var listed []string
			for _, l := range r.deadLetters() {
				listed = append(listed, fmt.Sprintf("%d/%d %s", l.Partition, l.Offset, l.Column))
			}
			if got, want := strings.Join(listed, ", "), "0/1 n, 1/0 n, 0/4 n"; got != want {
				t.Errorf("the dead letters are %s, want %s", got, want)
			}
			db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
			testbed.Eventually(t, "the dead letters are replayed", func() bool {
				r.post("/dead-letters/replay", "")
				return len(r.deadLetters()) == 0
			})
			r.post("/dead-letters/replay", "")
			r.send(1, `{"id": 8, "n": 1}`)
			r.checkEachOnce(9)

			// The two connectors go on, and a third is refused.
			r.connectorSays("RUNNING", "connector twin loads topic events")
			r.config = map[string]string{"topics": "events", "clickhouse.database": db.Name, "clickhouse.table": "t"}
			r.delete()
			r.secondConnector().overlapRefused(r)
		})
	}
}
