package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const officialClass = "com.clickhouse.kafka.connect.ClickHouseSinkConnector"

// sibling returns a rig with a database and a topic of its own, on the same worker.
func (r *rig) sibling(t *testing.T, table string) *rig {
	s := &rig{
		t: t, db: chtest.NewDB(t), proxy: r.proxy, kafka: r.kafka, worker: r.worker, name: testbed.Unique("sink"),
		topic: r.kafka.Topic(t, 4),
	}
	s.db.Exec("CREATE TABLE t " + table)
	t.Cleanup(func() { _, _, _ = r.worker.Raw(r.t.Context(), http.MethodDelete, "/connectors/"+s.name, nil) })
	return s
}

// newLoaderRig returns a rig with a server of its own. Its user "loader" has the password "marker", and grants on the
// table t alone.
func newLoaderRig(t *testing.T, table string) *rig {
	t.Parallel()
	server := chtest.New(t, chtest.Options{
		Users: "<loader><password>marker</password><grants><query>GRANT SELECT, INSERT ON shop.t</query></grants></loader>",
	})
	db := server.NewDB(t)
	db.Exec("CREATE DATABASE shop")
	shop := *db
	shop.Name, shop.Database = "shop", "shop"
	return newRigOn(t, &shop, kafkatest.Shared(t), table)
}

// useSinkConfig replaces the config with one for the official sink.
func (r *rig) useSinkConfig() *rig {
	server, err := url.Parse(r.db.URL)
	testbed.Must(r.t, err)
	r.config = map[string]string{
		"connector.class": officialClass, "tasks.max": "1", "topics": r.topic, "topic2TableMap": r.topic + "=t",
		"hostname": server.Hostname(), "port": server.Port(), "database": r.db.Name, "username": "default",
		"password": "", "ssl": "false",
		"exactlyOnce": "true", "bufferFlushTime": "50", "errors.retry.timeout": "60",
		"consumer.override.max.poll.records": "5000",
		"key.converter":                      "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":                    "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schemas.enable":     "false",
	}
	return r
}

// commit gives a group an offset for each partition from 0 on, as its last consumer would.
func (r *rig) commit(group string, offsets ...int64) {
	r.t.Helper()
	topic := kmsg.OffsetCommitRequestTopic{Topic: r.topic}
	for n, offset := range offsets {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: int32(n), Offset: offset, LeaderEpoch: -1,
		})
	}
	metadata := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic}}}
	topics, err := metadata.RequestWith(r.t.Context(), r.kafka.Client)
	testbed.Must(r.t, err)
	topic.TopicID = topics.Topics[0].TopicID
	request := kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic}}
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client)
	testbed.Must(r.t, err)
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode != 0 {
			r.t.Fatalf("committing partition %d: error %d", p.Partition, p.ErrorCode)
		}
	}
}

// awaitStatusText returns once the status of the connector or of a task contains all the given texts.
func (r *rig) awaitStatusText(words ...string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, fmt.Sprint("the status has ", words), func() error {
		status, err := r.worker.Status(r.t.Context(), r.name)
		for _, word := range words {
			if text := fmt.Sprint(status); err == nil && (!strings.Contains(text, word) || !strings.Contains(text, "FAILED")) {
				err = fmt.Errorf("%+v", status)
			}
		}
		return err
	})
}

// sinkState has the columns of the sink's KeeperMap table, without the need for a Keeper.
func (r *rig) sinkState(rows string) {
	r.db.Exec("CREATE TABLE connect_state (key String, minOffset BIGINT, maxOffset BIGINT, state String) ENGINE Memory",
		"INSERT INTO connect_state VALUES "+strings.ReplaceAll(rows, "TOPIC", r.topic))
}

func TestGoesOnWhereTheOfficialSinkEnded(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree).useSinkConfig()
	r.fill(0, 16) // offsets 0 to 3 of each partition
	r.commit("connect-"+r.name, 1, 3, 2)
	r.sinkState("('TOPIC-0', 1, 2, 'AFTER_PROCESSING'), ('TOPIC-1', 1, 2, 'BEFORE_PROCESSING'), ('TOPIC-3', 0, 0, " +
		"'AFTER_PROCESSING')")
	r.store()
	r.checkFinalRows(allIDs, "[7,10,11,12,13,14,15]")

	// After a reset of the offsets, the sink's state is out of date and must not be used.
	r.command("stop", "STOPPED")
	r.db.Exec("TRUNCATE t")
	call[struct{}](r, http.MethodDelete, "/offsets", "")
	r.command("resume", "RUNNING")
	r.awaitRows("SELECT count() FROM t", "16")
	r.checkEachOnce(16)
}

func TestWaitsAtARangeThatTheOfficialSinkDidNotConfirm(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree).useSinkConfig()
	r.fill(0, 16)
	r.commit("connect-"+r.name, 1, 4, 4)
	r.sinkState("('t-0', 1, 2, 'BEFORE_PROCESSING'), ('t-3', 0, 2, 'AFTER_PROCESSING')")
	r.store("transforms", "r", "transforms.r.type", smt+"RegexRouter", "transforms.r.regex", ".*",
		"transforms.r.replacement", "t")
	r.awaitStatusText("offsets 1 to 2 of topic "+r.topic+" partition 0", "may or may not have landed")

	r.command("stop", "STOPPED")
	call[struct{}](r, http.MethodPatch, "/offsets",
		`{"offsets": [{"partition": {"kafka_topic": "`+r.topic+`", "kafka_partition": 0}, "offset": {"kafka_offset": 3}}]}`)
	r.command("resume", "RUNNING")
	r.awaitRows(allIDs, "[12,15]")
	r.checkFinalRows(allIDs, "[12,15]")
}

func TestOfficialConfigThroughTheAPI(t *testing.T) {
	r := newLoaderRig(t, "(id UInt64, s String) ENGINE MergeTree ORDER BY id").useSinkConfig()
	r.config = r.with("username", "loader", "password", "marker", "exactlyOnce", "false", "insertFormat", "csv",
		"value.converter", "org.apache.kafka.connect.storage.StringConverter")

	var checked struct {
		Errors int `json:"error_count"`
	}
	testbed.Must(t, r.worker.Call(t.Context(), http.MethodPut, "/connector-plugins/"+officialClass+"/config/validate",
		r.with("name", r.name), &checked))
	if checked.Errors != 0 {
		t.Errorf("validation finds %d errors", checked.Errors)
	}
	r.store()
	shown := call[map[string]string](r, http.MethodGet, "/config", "")
	if want := r.with("name", r.name); fmt.Sprint(shown) != strings.Replace(fmt.Sprint(want), "marker", "[hidden]", 1) {
		t.Errorf("the config comes back as %v", shown)
	}
	r.store("password", "[hidden]")
	r.checkRefused(http.MethodPatch, "/config", `{"port": "1"}`, http.StatusBadRequest,
		"password: the stored secret is not kept when port changes")
	r.checkRefused(http.MethodPatch, "/config", `{"clickhouseSettings": "insert_deduplicate=0"}`, http.StatusBadRequest,
		"clickhouseSettings: ")

	r.send(0, `1,"a,b"`)
	r.checkFinalRows("SELECT * FROM t", "1\ta,b")
}
