package kafka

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
			{Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 2000), Headers: []record.Header{{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("a")}}},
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
		testbed.Must(t, cluster.NewClient(t, kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), sent...).FirstErr())
	}
	s := newSink(t, open(t, cluster))
	s.seek(p, at(0))
	if got := s.await(p, 15).records; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestLogAppendTimeIsTheBrokers(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1, "message.timestamp.type=LogAppendTime")}
	cluster.SendRecords(t, &kgo.Record{Topic: p.Topic, Timestamp: time.UnixMilli(1000)}, &kgo.Record{Topic: p.Topic, Timestamp: time.UnixMilli(5000)})
	s := newSink(t, open(t, cluster))
	s.seek(p, at(0))
	for i, want := range cluster.Read(t, p.Topic, 2) {
		if got := s.await(p, 2).records[i].Millis; got != want.Timestamp.UnixMilli() {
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
		testbed.Must(t, cluster.Fill(t.Context(), topic, partitions, 0, partitions*each, number))
		s := newSink(t, open(t, cluster))
		s.grant.Store(grant)
		for _, p := range partitionsOf(topic, partitions) {
			s.seek(p, at(5))
		}
		for i := partitions * each; i < partitions*(each+3); i++ {
			cluster.Send(t, topic, i%partitions, string(number(i)))
		}
		for _, p := range partitionsOf(topic, partitions) {
			got := s.await(p, each+3)
			if len(got.records) != each+3-5 || got.end != each+3 || got.next.TopicID == "" {
				t.Fatalf("%s: %d records, end %d, position %+v", p, len(got.records), got.end, got.next)
			}
			for _, rec := range got.records {
				if want := number(int(rec.Offset)*partitions + int(p.Number)); !bytes.Equal(rec.Value, want) {
					t.Fatalf("%s offset %d holds %s, want %s", p, rec.Offset, rec.Value, want)
				}
			}
		}
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := partitionsOf(cluster.Topic(t, 2), 2)
	p := parts[0]
	producers := []*kgo.Client{
		cluster.NewClient(t, kgo.TransactionalID(testbed.Unique("txn"))), cluster.NewClient(t, kgo.TransactionalID(testbed.Unique("txn"))),
	}
	send := func(producer *kgo.Client, value string) {
		testbed.Must(t, producer.ProduceSync(t.Context(),
			&kgo.Record{Topic: p.Topic, Value: []byte(value)}, &kgo.Record{Topic: p.Topic, Partition: 1, Value: []byte(value)}).FirstErr())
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
			if send(producer, value); commits[step%2] {
				want = append(want, value)
			}
		}
		for i, producer := range producers {
			testbed.Must(t, producer.EndTransaction(t.Context(), kgo.TransactionEndTry(commits[i])))
		}
	}
	const stable = 8 * 6
	testbed.Must(t, producers[0].BeginTransaction())
	send(producers[0], "open")

	client := open(t, cluster)
	for grant := int64(1); grant < maxFetch; grant *= 2 {
		s := newSink(t, client)
		s.grant.Store(grant)
		s.seek(parts[0], at(0))
		s.seek(parts[1], at(0))
		for _, p := range parts {
			if got := s.await(p, stable); !slices.Equal(got.values(), want) || got.end != stable {
				t.Fatalf("got %q up to %d, want %q up to %d", got.values(), got.end, want, stable)
			}
		}
	}
	if ends, err := client.Offsets(t.Context(), []topic.Partition{p}, Latest); err != nil || ends[p] != stable {
		t.Errorf("Latest is %v, %v, want %d", ends, err, stable)
	}
	s := newSink(t, client)
	s.seek(p, at(stable))
	testbed.Must(t, producers[0].EndTransaction(t.Context(), kgo.TryCommit))
	if got := s.await(p, stable+2).values(); !slices.Equal(got, []string{"open"}) {
		t.Errorf("after the commit: %q", got)
	}
}

func TestRecordLargerThanAFetch(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic := cluster.Topic(t, 3, "max.message.bytes=50000000")
	large := bytes.Repeat([]byte("x"), record.MaxMessageBytes+1)
	producer := cluster.NewClient(t, kgo.ProducerBatchMaxBytes(40<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	testbed.Must(t, cluster.Fill(t.Context(), topic, 3, 0, 3, number))
	testbed.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1, Value: large}).FirstErr())
	testbed.Must(t, cluster.Fill(t.Context(), topic, 3, 3, 6, number))
	s := newSink(t, open(t, cluster))
	parts := partitionsOf(topic, 3)
	for _, p := range parts {
		s.seek(p, at(0))
	}
	s.await(parts[0], 2)
	s.await(parts[2], 2)
	if got := s.await(parts[1], 3).records; len(got) != 3 || !bytes.Equal(got[1].Value, large) {
		t.Errorf("%d records, or the large one differs", len(got))
	}
	if s.largestWant.Load() < int64(len(large)) {
		t.Errorf("reserved at most %d bytes for a record of %d", s.largestWant.Load(), len(large))
	}
}

func TestSeekAndStop(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := partitionsOf(cluster.Topic(t, 2), 2)
	cluster.Send(t, parts[0].Topic, 0, "a", "b", "c")
	s := newSink(t, open(t, cluster))
	s.seek(parts[0], at(0))
	s.seek(parts[1], at(0))
	s.await(parts[0], 3)
	s.seek(parts[0], at(1))
	if got := s.await(parts[0], 3).values(); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("from the middle of a batch: %q", got)
	}
	s.reader.Stop(parts[0])
	cluster.Send(t, parts[0].Topic, 0, "d")
	cluster.Send(t, parts[0].Topic, 1, "e")
	s.await(parts[1], 1)
	if got := s.view(parts[0]); got.next.Offset != 3 {
		t.Errorf("a stopped partition went on to %d", got.next.Offset)
	}
}

func TestOnePartitionIsConsumedOnSeveralCores(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	for i := range 5 {
		cluster.Send(t, p.Topic, 0, string(number(i)))
	}
	s := newSink(t, open(t, cluster))
	s.grant.Store(1)
	// The first chunk is held until the reader closes, so the others must overtake it.
	s.before = func(ctx context.Context, c Chunk) {
		if c.From == 0 && c.Next.Offset > 0 {
			<-ctx.Done()
		}
	}
	s.seek(p, at(0))
	testbed.Eventually(t, "the later chunks arrive", func() bool { return s.view(p).early == 4 })
}
