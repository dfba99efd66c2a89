package fetch

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/retry"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestRetentionOvertakesUs(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	testbed.Must(t, cluster.Fill(t.Context(), p.Topic, 1, 0, 22, kafkatest.Number))
	testbed.Must(t, cluster.DeleteRecords(t.Context(), p.Topic, 0, 20))
	consumer := newConsumer(t, open(t, cluster))
	consumer.Seek(p, at(10))
	gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
	kafkatest.ExpectFault(t, got.Err, fault.Setup, p.String(), "offsets 10-19")
	if len(got.Records) > 0 || got.End != 22 {
		t.Errorf("%d records came with the gap, and the end is %d", len(got.Records), got.End)
	}
	consumer.Seek(p, gap.Resume)
	if got := consumer.Await(p, 22).Values(); !slices.Equal(got, []string{"20", "21"}) {
		t.Errorf("after the gap: %q", got)
	}
}

func TestRetentionUpToOurOffsetIsNoGap(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a", "b")
	testbed.Must(t, fake.DeleteRecords(t.Context(), p.Topic, 0, 2))
	testbed.Must(t, fake.Hooks.MoveTopicPartition(p.Topic, 0, 0))
	fake.Send(t, p.Topic, 0, "c")
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(p, topic.Position{Offset: 2, Epoch: 0})
	if got := consumer.Await(p, 3); !slices.Equal(got.Values(), []string{"c"}) || len(got.Errs) > 0 {
		t.Errorf("got %q, errors %v", got.Values(), got.Errs)
	}
}

func TestOffsetPastTheEnd(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	cluster.Send(t, p.Topic, 0, "a", "b")
	consumer := newConsumer(t, open(t, cluster))
	consumer.Seek(p, at(7))
	gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
	kafkatest.ExpectFault(t, got.Err, fault.Setup, "offsets 2-6")
	if gap.Resume.Offset != 2 {
		t.Errorf("resumes at %d", gap.Resume.Offset)
	}
}

func TestTruncatedLog(t *testing.T) {
	t.Parallel()
	kept := []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 2, 0, "c")}
	read := append(slices.Clone(kept), batchOf(3, 5, 0, "lost", "lost", "lost"))
	for name, tail := range map[string][]string{
		"shorter": nil, "shorter by one": {"d", "e"}, "as long": {"d", "e", "f"}, "longer": {"d", "e", "f", "g", "h"},
	} {
		t.Run(name, func(t *testing.T) {
			script := newScript(t, read)
			p, client := script.parts[0], open(t, script.Cluster)
			running := newConsumer(t, client)
			running.Seek(p, at(0))
			position := running.Await(p, 6).Next

			log := slices.Clone(kept)
			for i, value := range tail {
				log = append(log, batchOf(int64(3+i), int64(3+i), 1, value))
			}
			script.elect(t, log)
			restarted := newConsumer(t, client)
			restarted.Seek(p, position)
			for _, consumer := range []*fetchtest.Consumer{running, restarted} {
				gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
				kafkatest.ExpectFault(t, got.Err, fault.Setup, "truncated", "offsets 3-5")
				if got.Next != position {
					t.Errorf("read on to %+v", got.Next)
				}
				consumer.Seek(p, gap.Resume)
				if got := consumer.Await(p, int64(3+len(tail))).Values(); !slices.Equal(got, tail) {
					t.Errorf("after the gap: %q, want %q", got, tail)
				}
			}
		})
	}
}

func TestNewLeaderIsNoTruncation(t *testing.T) {
	t.Parallel()
	corrupt := batchOf(0, 3, 0, "a")
	corrupt.Bytes[len(corrupt.Bytes)-2] ^= 1
	for name, before := range map[string]stored{
		"same": batchOf(0, 3, 0, "a"), "compacted away": batchOf(0, 1, 0, "a"), "emptied": batchOf(0, 3, 0),
		"corrupt since": corrupt,
	} {
		t.Run(name, func(t *testing.T) {
			script := newScript(t, []stored{before, batchOf(4, 4, 1, "b")})
			script.elect(t, script.logs[0])
			consumer := newConsumer(t, open(t, script.Cluster))
			consumer.Seek(script.parts[0], topic.Position{Offset: 4, Epoch: 0})
			got := consumer.Await(script.parts[0], 5)
			if !slices.Equal(got.Values(), []string{"b"}) || len(got.Errs) > 0 || got.Next.Epoch != 1 {
				t.Errorf("got %q up to %+v, errors %v", got.Values(), got.Next, got.Errs)
			}
		})
	}
}

func TestChunkHasOneEpoch(t *testing.T) {
	t.Parallel()
	script := newScript(t, []stored{
		batchOf(0, 0, 0, "0"), batchOf(1, 1, 3, "3"), batchOf(2, 2, 3, "3"), batchOf(3, 3, 4, "4"),
	})
	consumer := newConsumer(t, open(t, script.Cluster))
	consumer.OnChunk = func(_ context.Context, c kafka.Chunk) {
		for rec := range c.Records {
			if string(rec.Value) != string(kafkatest.Number(int(c.Next.Epoch))) {
				t.Errorf("a record of epoch %s is in a chunk of epoch %d", rec.Value, c.Next.Epoch)
			}
		}
	}
	consumer.Seek(script.parts[0], at(0))
	consumer.Await(script.parts[0], 4)
}

// gate is a Consumer that holds fetches back, as a full memory budget does.
type gate struct {
	*fetchtest.Consumer
	shut atomic.Bool
}

func (g *gate) Reserve(ctx context.Context, minBytes, want int64) (int64, error) {
	for g.shut.Load() && retry.Sleep(ctx, shortWait) == nil {
		continue
	}
	return g.Consumer.Reserve(ctx, minBytes, want)
}

func TestTopicCreatedAgain(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	cluster.Send(t, p.Topic, 0, "old")
	cluster.Send(t, p.Topic, 0, "unread")
	client := open(t, cluster)
	held := newConsumer(t, client)
	held.MaxGrant.Store(1)
	g := &gate{Consumer: held}
	reader := NewReader(client, g)
	held.Reader = reader
	// With no fetch in flight, no error tells this reader of the deletion.
	held.OnChunk = func(_ context.Context, c kafka.Chunk) {
		g.shut.CompareAndSwap(false, c.Tag == 1 && c.Next.Offset == 0)
	}
	held.Seek(p, at(0))
	testbed.Eventually(t, "the reader waits for memory", g.shut.Load)
	polling := newConsumer(t, client)
	polling.Seek(p, at(0))
	position := polling.Await(p, 2).Next

	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
	_, got := fetchtest.AwaitError[*fault.Error](polling, p)
	kafkatest.ExpectFault(t, got.Err, fault.Setup, p.Topic, "Create it")
	testbed.Must(t, cluster.CreateTopic(t.Context(), p.Topic, 1))
	cluster.Send(t, p.Topic, 0, "new", "new", "new")
	// The reader trusts a topic id for a few round trips, which on a slow machine can take longer than the steps above.
	// In production, the task checks the id again.
	testbed.Eventually(t, "the reader would ask for the id again", func() bool {
		reader.mu.Lock()
		defer reader.mu.Unlock()
		for _, b := range reader.brokers {
			if b.topicIDs[p.Topic].validAt(time.Now(), b.sizer.roundTrip) {
				return false
			}
		}
		return true
	})
	g.shut.Store(false)
	restarted := newConsumer(t, client)
	restarted.Seek(p, position)

	for _, consumer := range []*fetchtest.Consumer{held, polling, restarted} {
		gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
		kafkatest.ExpectFault(t, got.Err, fault.Setup, "created again", position.TopicID)
		if slices.Contains(got.Values(), "new") {
			t.Errorf("records of the new topic came before the error: %q", got.Values())
		}
		consumer.Seek(p, gap.Resume)
		if got := consumer.Await(p, 3).Values(); !slices.Equal(got, []string{"new", "new", "new"}) {
			t.Errorf("after the gap: %q", got)
		}
	}
}
