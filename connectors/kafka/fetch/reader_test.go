package fetch

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestEveryCodecKeepsRecordsAsTheyAre(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	now := time.Now().UnixMilli()
	var want []record.Record
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		var sent []*kgo.Record
		for i, rec := range []record.Record{
			{
				Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 2000),
				Headers: []record.Header{
					{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("a")},
				},
			},
			{Key: []byte{}, Value: []byte{}},
			{},
		} {
			rec.Partition, rec.Offset, rec.Millis = p, int64(len(want)), now-int64(i*7)
			out := &kgo.Record{Topic: p.Topic, Key: rec.Key, Value: rec.Value, Timestamp: time.UnixMilli(rec.Millis)}
			for _, h := range rec.Headers {
				out.Headers = append(out.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
			}
			want, sent = append(want, rec), append(sent, out)
		}
		producer := cluster.NewClient(t, kgo.ProducerBatchCompression(codec))
		testbed.Must(t, producer.ProduceSync(t.Context(), sent...).FirstErr())
	}
	consumer := newConsumer(t, open(t, cluster))
	consumer.Seek(p, at(0))
	if got := consumer.Await(p, 15).Records; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestLogAppendTimeIsTheBrokers(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1, "message.timestamp.type=LogAppendTime")}
	cluster.SendRecords(t,
		&kgo.Record{Topic: p.Topic, Timestamp: time.UnixMilli(1000)},
		&kgo.Record{Topic: p.Topic, Timestamp: time.UnixMilli(5000)})
	consumer := newConsumer(t, open(t, cluster))
	consumer.Seek(p, at(0))
	for i, want := range cluster.Read(t, p.Topic, 2) {
		if got := consumer.Await(p, 2).Records[i].Millis; got != want.Timestamp.UnixMilli() {
			t.Errorf("record %d has time %d, want %d", i, got, want.Timestamp.UnixMilli())
		}
	}
}

func TestBacklogThenTrickle(t *testing.T) {
	t.Parallel()
	for _, grant := range []int64{1, 1 << 30} {
		const partitions, each = 7, 3000
		cluster := kafkatest.Shared(t)
		topic := cluster.Topic(t, partitions)
		testbed.Must(t, cluster.Fill(t.Context(), topic, partitions, 0, partitions*each, kafkatest.Number))
		consumer := newConsumer(t, open(t, cluster))
		consumer.MaxGrant.Store(grant)
		for _, p := range kafkatest.Partitions(topic, partitions) {
			consumer.Seek(p, at(5))
		}
		for i := partitions * each; i < partitions*(each+3); i++ {
			cluster.Send(t, topic, i%partitions, string(kafkatest.Number(i)))
		}
		for _, p := range kafkatest.Partitions(topic, partitions) {
			got := consumer.Await(p, each+3)
			if len(got.Records) != each+3-5 || got.End != each+3 || got.Next.TopicID == "" {
				t.Fatalf("%s: %d records, end %d, position %+v", p, len(got.Records), got.End, got.Next)
			}
			for _, rec := range got.Records {
				if want := kafkatest.Number(int(rec.Offset)*partitions + int(p.Number)); !bytes.Equal(rec.Value, want) {
					t.Fatalf("%s offset %d holds %s, want %s", p, rec.Offset, rec.Value, want)
				}
			}
		}
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := kafkatest.Partitions(cluster.Topic(t, 2), 2)
	p := parts[0]
	producers := []*kgo.Client{
		cluster.NewClient(t, kgo.TransactionalID(testbed.Unique("txn"))),
		cluster.NewClient(t, kgo.TransactionalID(testbed.Unique("txn"))),
	}
	send := func(producer *kgo.Client, value string) {
		testbed.Must(t, producer.ProduceSync(t.Context(),
			&kgo.Record{Topic: p.Topic, Value: []byte(value)},
			&kgo.Record{Topic: p.Topic, Partition: 1, Value: []byte(value)},
		).FirstErr())
	}
	var want []string
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 8 {
		commits := []bool{random.IntN(2) == 0, random.IntN(2) == 0}
		for step := range 4 {
			producer, value := producers[step%2], fmt.Sprint(round, step)
			if step < 2 {
				testbed.Must(t, producer.BeginTransaction())
			}
			send(producer, value)
			if commits[step%2] {
				want = append(want, value)
			}
		}
		for i, producer := range producers {
			testbed.Must(t, producer.EndTransaction(t.Context(), kgo.TransactionEndTry(commits[i])))
		}
	}
	const stable = 8 * 6
	client := open(t, cluster)
	// Kafka writes a transaction's markers after it has replied, so the next record could come before them.
	testbed.Eventually(t, "all markers are written", func() bool {
		ends, err := client.Offsets(t.Context(), parts, kafka.Latest)
		return err == nil && ends[parts[0]] == stable && ends[parts[1]] == stable
	})
	testbed.Must(t, producers[0].BeginTransaction())
	send(producers[0], "open")

	for grant := int64(1); grant < maxFetchBytes; grant *= 2 {
		consumer := newConsumer(t, client)
		consumer.MaxGrant.Store(grant)
		consumer.Seek(parts[0], at(0))
		consumer.Seek(parts[1], at(0))
		for _, p := range parts {
			if got := consumer.Await(p, stable); !slices.Equal(got.Values(), want) || got.End != stable {
				t.Fatalf("got %q up to %d, want %q up to %d", got.Values(), got.End, want, stable)
			}
		}
	}
	if ends, err := client.Offsets(t.Context(), []topic.Partition{p}, kafka.Latest); err != nil || ends[p] != stable {
		t.Errorf("Latest is %v, %v, want %d", ends, err, stable)
	}
	consumer := newConsumer(t, client)
	consumer.Seek(p, at(stable))
	testbed.Must(t, producers[0].EndTransaction(t.Context(), kgo.TryCommit))
	if got := consumer.Await(p, stable+2).Values(); !slices.Equal(got, []string{"open"}) {
		t.Errorf("after the commit: %q", got)
	}
}

func TestRecordLargerThanAFetch(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic := cluster.Topic(t, 3, "max.message.bytes=50000000")
	large := bytes.Repeat([]byte("x"), record.MaxMessageBytes+1)
	producer := cluster.NewClient(t, kgo.ProducerBatchMaxBytes(40<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	testbed.Must(t, cluster.Fill(t.Context(), topic, 3, 0, 3, kafkatest.Number))
	testbed.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1, Value: large}).FirstErr())
	testbed.Must(t, cluster.Fill(t.Context(), topic, 3, 3, 6, kafkatest.Number))
	consumer := newConsumer(t, open(t, cluster))
	parts := kafkatest.Partitions(topic, 3)
	for _, p := range parts {
		consumer.Seek(p, at(0))
	}
	consumer.Await(parts[0], 2)
	consumer.Await(parts[2], 2)
	if got := consumer.Await(parts[1], 3).Records; len(got) != 3 || !bytes.Equal(got[1].Value, large) {
		t.Errorf("%d records, or the large one differs", len(got))
	}
	if consumer.MaxWant.Load() < int64(len(large)) {
		t.Errorf("reserved at most %d bytes for a record of %d", consumer.MaxWant.Load(), len(large))
	}
}

func TestSeekAndStop(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := kafkatest.Partitions(cluster.Topic(t, 2), 2)
	cluster.Send(t, parts[0].Topic, 0, "a", "b", "c")
	consumer := newConsumer(t, open(t, cluster))
	consumer.Seek(parts[0], at(0))
	consumer.Seek(parts[1], at(0))
	consumer.Await(parts[0], 3)
	consumer.Seek(parts[0], at(1))
	if got := consumer.Await(parts[0], 3).Values(); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("from the middle of a batch: %q", got)
	}
	consumer.Reader.Stop(parts[0])
	cluster.Send(t, parts[0].Topic, 0, "d")
	cluster.Send(t, parts[0].Topic, 1, "e")
	consumer.Await(parts[1], 1)
	if got := consumer.Progress(parts[0]); got.Next.Offset != 3 {
		t.Errorf("a stopped partition went on to %d", got.Next.Offset)
	}
}

func TestOnePartitionIsConsumedOnSeveralCores(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	for i := range 5 {
		cluster.Send(t, p.Topic, 0, string(kafkatest.Number(i)))
	}
	consumer := newConsumer(t, open(t, cluster))
	consumer.MaxGrant.Store(1)
	// The first chunk is held until the reader closes, so the others must overtake it.
	consumer.OnChunk = func(ctx context.Context, c kafka.Chunk) {
		if c.From == 0 && c.Next.Offset > 0 {
			<-ctx.Done()
		}
	}
	consumer.Seek(p, at(0))
	testbed.Eventually(t, "the later chunks arrive", func() bool { return consumer.Progress(p).Early == 4 })
}
