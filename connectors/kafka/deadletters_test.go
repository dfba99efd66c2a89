package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestDeadLettersComeBackAsTheyWent(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	client, p := open(t, cluster), topic.Partition{Topic: testbed.Unique("dlq")}
	for range 2 {
		testbed.Must(t, prepare(t.Context(), client, p.Topic))
	}
	records := []record.Record{
		{Key: []byte("k"), Value: []byte("v"), Millis: 1234, Headers: []record.Header{{Key: []byte("h")}, {Key: []byte{}, Value: []byte{}}}},
		{Millis: -1},
		{Key: []byte{}, Value: []byte{}, Millis: 1 << 50},
		{Value: noise(3 << 20)},
		{Headers: []record.Header{{Key: []byte(headerTopic), Value: []byte("an earlier origin")}}},
	}
	for range 300 {
		records = append(records, record.Record{Value: noise(5000)})
	}
	var letters []FailedRecord
	for i, rec := range records {
		rec.Partition, rec.Offset = topic.Partition{Topic: "events", Number: 3}, int64(100+i)
		cause := &fault.Error{Kind: fault.BadRecord, Table: "db.t", Column: "n", Err: errors.New("too large")}
		letters = append(letters, FailedRecord{Record: rec, Connector: "c", Task: 2, Attempt: i % 3, Resets: 4, Err: fmt.Errorf("row 1: %w", cause)})
	}
	testbed.Must(t, client.SendDeadLetters(t.Context(), p.Topic, letters))

	s := newSink(t, client)
	s.seek(p, at(0))
	for i, rec := range s.await(p, int64(len(letters))).records {
		got, ok := ParseDeadLetter(&rec)
		got.Record = got.Record.Clone()
		if want := (DeadLetter{letters[i].Record, "c", i % 3, 4, "n", `row 1: column "n": too large`}); !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("letter %d: got %.300v, want %.300v", i, fmt.Sprint(got), fmt.Sprint(want))
		}
	}

	var headers []string
	for _, h := range cluster.Read(t, p.Topic, 1)[0].Headers[2:] {
		headers = append(headers, h.Key+"="+string(h.Value))
	}
	if want := []string{
		"__connect.errors.topic=events", "__connect.errors.partition=3", "__connect.errors.offset=100",
		"__connect.errors.connector.name=c", "__connect.errors.task.id=2", "__connect.errors.stage=TASK_PUT",
		"__connect.errors.class.name=ClickHouseSink", "__connect.errors.exception.class.name=BadRecord",
		`__connect.errors.exception.message=row 1: column "n": too large`,
		"__millrace.timestamp=1234", "__millrace.attempt=0", "__millrace.resets=4", "__millrace.table=db.t", "__millrace.column=n",
	}; !slices.Equal(headers, want) {
		t.Errorf("got %q\nwant %q", headers, want)
	}
	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
}

func TestDeadLetterLargerThanABatchMayInflate(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	client, p := open(t, cluster), topic.Partition{Topic: testbed.Unique("dlq")}
	testbed.Must(t, prepare(t.Context(), client, p.Topic))
	value := make([]byte, maxBatchBytes)
	testbed.Must(t, client.SendDeadLetters(t.Context(), p.Topic, []FailedRecord{{Record: record.Record{Value: value}}}))
	s := newSink(t, client)
	s.seek(p, at(0))
	if !bytes.Equal(s.await(p, 1).records[0].Value, value) {
		t.Error("the value differs")
	}
	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
}

func TestDeadLetterTopicThatAUserMade(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	client := open(t, cluster)
	expectFault(t, prepare(t.Context(), client, cluster.Topic(t, 1, "cleanup.policy=compact")), fault.Setup, "cleanup.policy")

	topic := cluster.Topic(t, 2, "max.message.bytes=1000000")
	testbed.Must(t, prepare(t.Context(), client, topic))
	compressible := FailedRecord{Record: record.Record{Value: make([]byte, 2<<20)}, Err: errors.New(strings.Repeat("é", 1<<20))}
	testbed.Must(t, client.SendDeadLetters(t.Context(), topic, []FailedRecord{compressible}))
	err := client.SendDeadLetters(t.Context(), topic, []FailedRecord{{Record: record.Record{Value: noise(2 << 20)}}})
	expectFault(t, err, fault.Setup, topic, "max.message.bytes")
}

func prepare(ctx context.Context, client *Client, topic string) error {
	_, err := client.PrepareDeadLetters(ctx, topic)
	return err
}

func TestForeignRecordIsNoDeadLetter(t *testing.T) {
	for _, headers := range [][]record.Header{nil, {{Key: []byte(headerTopic), Value: []byte("events")}}} {
		if letter, ok := ParseDeadLetter(&record.Record{Headers: headers}); ok {
			t.Errorf("parsed %+v", letter)
		}
	}
}
