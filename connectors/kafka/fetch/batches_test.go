package fetch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestBatchesEmptiedByCompaction(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 100<<10)
	script := newScript(t,
		[]stored{batchOf(0, 4, 0), batchOf(9, 12, 0, "a"), batchOf(13, 19, 0)},
		[]stored{batchOf(0, 9, 0), batchOf(10, 10, 0, large), batchOf(11, 19, 0)},
		[]stored{batchOf(0, 19, 0)},
	)
	for _, grant := range []int64{1, minFetchBytes} {
		consumer := newConsumer(t, open(t, script.Cluster))
		consumer.MaxGrant.Store(grant)
		for _, p := range script.parts {
			consumer.Seek(p, at(0))
		}
		for i, want := range [][]string{{"a"}, {large}, nil} {
			if got := consumer.Await(script.parts[i], 20); !slices.Equal(got.Values(), want) || len(got.Errs) > 0 {
				t.Errorf("partition %d: %d records, errors %v", i, len(got.Records), got.Errs)
			}
		}
	}
}

func TestCompactedTopic(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1, "cleanup.policy=compact")}
	for i, key := range []string{"first", "a", "b", "a", "b", "c"} {
		fake.SendRecords(t, &kgo.Record{Topic: p.Topic, Key: []byte(key), Value: kafkatest.Number(i)})
	}
	fake.Hooks.Compact()
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(p, at(1))
	if got := consumer.Await(p, 6).Values(); !slices.Equal(got, []string{"3", "4", "5"}) {
		t.Errorf("got %q", got)
	}
}

func TestLegacyMessageSets(t *testing.T) {
	t.Parallel()
	const gzipped, logAppendTime = kafkatest.Gzipped, 8
	legacy := kafkatest.LegacyMessage
	wrap := func(inner ...stored) []byte { return kafkatest.Gzip(slices.Concat(inner[0].Bytes, inner[1].Bytes)) }
	script := newScript(t, []stored{
		legacy(0, gzipped, 1, 0, wrap(legacy(0, 0, 0, 0, []byte("a")), legacy(0, 0, 1, 0, []byte("b")))),
		legacy(0, 0, 2, 0, []byte("c")),
		legacy(1, 0, 3, 30, []byte("d")),
		legacy(1, gzipped, 7, 70, wrap(legacy(1, 0, 1, 50, []byte("e")), legacy(1, 0, 3, 70, []byte("f")))),
		legacy(1, gzipped|logAppendTime, 9, 99, wrap(legacy(1, 0, 0, 80, []byte("g")), legacy(1, 0, 1, 90, []byte("h")))),
		batchOf(10, 10, 0, "i"),
	})
	want := []string{"1 -1 b", "2 -1 c", "3 30 d", "5 50 e", "7 70 f", "8 99 g", "9 99 h", "10 0 i"}
	for _, grant := range []int64{1, 30_000, 1 << 30} {
		consumer := newConsumer(t, open(t, script.Cluster))
		consumer.MaxGrant.Store(grant)
		consumer.Seek(script.parts[0], at(1))
		var got []string
		for _, rec := range consumer.Await(script.parts[0], 11).Records {
			got = append(got, fmt.Sprintf("%d %d %s", rec.Offset, rec.Millis, rec.Value))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnreadableBatchStopsOnlyItsPartition(t *testing.T) {
	t.Parallel()
	flipped := batchOf(2, 4, 0, "x", "y", "z")
	flipped.Bytes[len(flipped.Bytes)-2] ^= 1
	flippedLegacy := kafkatest.LegacyMessage(1, 0, 4, 0, []byte("x"))
	flippedLegacy.Bytes[len(flippedLegacy.Bytes)-1] ^= 1
	header := func(attributes int16, records []byte) stored {
		return kafkatest.EncodeBatch(kmsg.RecordBatch{
			FirstOffset: 2, LastOffsetDelta: 2, NumRecords: 3, Attributes: attributes, Records: records,
		})
	}
	for name, bad := range map[string]stored{
		"checksum":        flipped,
		"legacy checksum": flippedLegacy,
		"too few records": header(0, nil),
		"not gzip":        header(kafkatest.Gzipped, []byte("plain")),
		"unknown codec":   header(7, []byte("?")),
		"bomb":            header(kafkatest.Gzipped, slices.Repeat(kafkatest.Gzip(make([]byte, 1<<20)), 1000)),
	} {
		t.Run(name, func(t *testing.T) {
			good := []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 2, 0, "c")}
			script := newScript(t, good, []stored{good[0], bad, batchOf(5, 5, 0, "d")}, good)
			consumer := newConsumer(t, open(t, script.Cluster))
			for _, p := range script.parts {
				consumer.Seek(p, at(0))
			}
			p := script.parts[1]
			unreadable, got := fetchtest.AwaitError[*kafka.UnreadableError](consumer, p)
			kafkatest.ExpectFault(t, got.Err, fault.Setup, p.String(), "offsets 2-4")
			errs := slices.Concat(consumer.Await(script.parts[0], 3).Errs, consumer.Await(script.parts[2], 3).Errs)
			if len(errs) > 0 {
				t.Errorf("other partitions failed: %v", errs)
			}
			if got := consumer.Progress(p).Values(); !slices.Equal(got, []string{"a", "b"}) {
				t.Errorf("before the batch: %q", got)
			}
			consumer.Seek(p, unreadable.Resume)
			if got := consumer.Await(p, 6).Values(); !slices.Equal(got, []string{"d"}) {
				t.Errorf("after the batch: %q", got)
			}
		})
	}
}

func TestLittleIsFetchedTwice(t *testing.T) {
	t.Parallel()
	const partitions, batches = 8, 12
	var log []stored
	for i := range int64(batches) {
		log = append(log, batchOf(i, i, 0, strings.Repeat("x", 300<<10)))
	}
	script := newScript(t, slices.Repeat([][]stored{log}, partitions)...)
	consumer := newConsumer(t, open(t, script.Cluster))
	for _, p := range script.parts {
		consumer.Seek(p, at(0))
	}
	for _, p := range script.parts {
		consumer.Await(p, batches)
	}
	script.mu.Lock()
	defer script.mu.Unlock()
	if size := partitions * batches * len(log[0].Bytes); script.sent > size*5/4 {
		t.Errorf("fetched %d bytes to read %d", script.sent, size)
	}
}
