package produce

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/kafka/fetch"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/connectors/kafka/wire"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestDeadLettersComeBackAsTheyWent(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	producer, p := newProducer(t, cluster), topic.Partition{Topic: testbed.Unique("dlq")}
	for range 2 {
		testbed.Must(t, prepare(t.Context(), producer, p.Topic))
	}
	records := []record.Record{
		{
			Key: []byte("k"), Value: []byte("v"), Millis: 1234,
			Headers: []record.Header{
				{Key: []byte("h")}, {Key: []byte{}, Value: []byte{}},
			},
		},
		{Millis: -1},
		{Key: []byte{}, Value: []byte{}, Millis: 1 << 50},
		{Value: kafkatest.Noise(3 << 20)},
		{Headers: []record.Header{{Key: []byte("__connect.errors.topic"), Value: []byte("an earlier origin")}}},
	}
	for range 300 {
		records = append(records, record.Record{Value: kafkatest.Noise(5000)})
	}
	var failed []deadletter.FailedRecord
	for i, rec := range records {
		rec.Partition, rec.Offset = topic.Partition{Topic: "events", Number: 3}, int64(100+i)
		cause := &fault.Error{Kind: fault.BadRecord, Table: "db.t", Column: "n", Err: errors.New("too large")}
		failed = append(failed, deadletter.FailedRecord{
			Record: rec, Connector: "c", Task: 2, Attempt: i % 3, Resets: 4, Err: fmt.Errorf("row 1: %w", cause),
		})
	}
	testbed.Must(t, producer.SendDeadLetters(t.Context(), p.Topic, failed))

	consumer := fetchtest.New(t, producer.client, fetch.NewReader)
	consumer.Seek(p, fetchtest.At(0))
	for i, rec := range consumer.Await(p, int64(len(failed))).Records {
		got, ok := deadletter.Parse(&rec)
		got.Record = got.Record.Clone()
		want := deadletter.Parsed{
			Record: failed[i].Record, Connector: "c", Attempt: i % 3, Resets: 4,
			Column: "n", Cause: `row 1: column "n": too large`,
		}
		if !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("dead letter %d: got %.300v, want %.300v", i, fmt.Sprint(got), fmt.Sprint(want))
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
		"__millrace.timestamp=1234", "__millrace.attempt=0", "__millrace.resets=4", "__millrace.table=db.t",
		"__millrace.column=n",
	}; !slices.Equal(headers, want) {
		t.Errorf("got %q\nwant %q", headers, want)
	}
	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
}

func TestDeadLetterTooLargeToDecompress(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	producer, p := newProducer(t, cluster), topic.Partition{Topic: testbed.Unique("dlq")}
	testbed.Must(t, prepare(t.Context(), producer, p.Topic))
	value := make([]byte, wire.MaxBatchBytes)
	testbed.Must(t, producer.SendDeadLetters(t.Context(), p.Topic,
		[]deadletter.FailedRecord{{Record: record.Record{Value: value}}}))
	consumer := fetchtest.New(t, producer.client, fetch.NewReader)
	consumer.Seek(p, fetchtest.At(0))
	if !bytes.Equal(consumer.Await(p, 1).Records[0].Value, value) {
		t.Error("the value differs")
	}
	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
}

func TestDeadLetterTopicThatAUserMade(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	producer := newProducer(t, cluster)
	kafkatest.ExpectFault(t, prepare(t.Context(), producer, cluster.Topic(t, 1, "cleanup.policy=compact")), fault.Setup,
		"cleanup.policy")

	topic := cluster.Topic(t, 2, "max.message.bytes=1000000")
	testbed.Must(t, prepare(t.Context(), producer, topic))
	compressible := deadletter.FailedRecord{
		Record: record.Record{Value: make([]byte, 2<<20)}, Err: errors.New(strings.Repeat("é", 1<<20)),
	}
	testbed.Must(t, producer.SendDeadLetters(t.Context(), topic, []deadletter.FailedRecord{compressible}))
	err := producer.SendDeadLetters(t.Context(), topic, []deadletter.FailedRecord{
		{Record: record.Record{Value: kafkatest.Noise(2 << 20)}},
	})
	kafkatest.ExpectFault(t, err, fault.Setup, topic, "max.message.bytes")
}

func prepare(ctx context.Context, producer *Producer, topic string) error {
	_, err := producer.PrepareDeadLetters(ctx, topic)
	return err
}
