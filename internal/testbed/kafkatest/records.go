package kafkatest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
)

// Produce sends the records, each to the topic and partition that it names, and waits until all are stored.
func (c *Cluster) Produce(ctx context.Context, records iter.Seq[*kgo.Record]) error {
	sent := kgo.AbortingFirstErrPromise(c.Client)
	for record := range records {
		if ctx.Err() != nil {
			break
		}
		c.Client.Produce(ctx, record, sent.Promise())
	}
	// A record that is in flight to a dead broker ignores its context, but Flush does not.
	if err := c.Client.Flush(ctx); err != nil {
		return err
	}
	return errors.Join(sent.Err(), ctx.Err())
}

// Fill sends the messages numbered from up to but not including to. Message i goes to partition i % partitions.
func (c *Cluster) Fill(ctx context.Context, topic string, partitions, from, to int, message func(i int) []byte) error {
	return c.Produce(ctx, func(yield func(*kgo.Record) bool) {
		for i := from; i < to; i++ {
			if !yield(&kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: message(i)}) {
				return
			}
		}
	})
}

// Send sends messages to one partition.
func (c *Cluster) Send(t testing.TB, topic string, partition int, messages ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(messages))
	for i, message := range messages {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(message)}
	}
	c.SendRecords(t, records...)
}

// SendRecords sends records with keys, headers or times, and sets their offsets.
func (c *Cluster) SendRecords(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	testbed.Must(t, c.Produce(ctx, slices.Values(records)))
}

// Read returns at least n committed records from the start of a topic, and waits for them if it must.
func (c *Cluster) Read(t testing.TB, topic string, n int) []*kgo.Record {
	t.Helper()
	client := c.NewClient(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	var records []*kgo.Record
	for len(records) < n {
		records = append(records, client.PollFetches(ctx).Records()...)
		if ctx.Err() != nil {
			t.Fatalf("topic %s gave %d records, want %d", topic, len(records), n)
		}
	}
	return records
}

// ExpectValues checks the values of a topic's committed records.
func (c *Cluster) ExpectValues(t testing.TB, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, rec := range c.Read(t, topic, len(want)) {
		got = append(got, string(rec.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic holds %.20q, want %q", got, want)
	}
}
