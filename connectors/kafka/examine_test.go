package kafka

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func deleteBefore(t *testing.T, cluster *kafkatest.Cluster, p topic.Partition, offset int64) {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}}
	response, err := request.RequestWith(t.Context(), cluster.Client)
	testbed.Must(t, err)
	testbed.Must(t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

func TestRetentionOvertakesUs(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	testbed.Must(t, cluster.Fill(t.Context(), p.Topic, 1, 0, 22, number))
	deleteBefore(t, cluster, p, 20)
	s := newSink(t, open(t, cluster))
	s.seek(p, at(10))
	gap, got := awaitError[*GapError](s, p)
	expectFault(t, got.err, fault.Setup, p.String(), "offsets 10-19")
	if len(got.records) > 0 || got.end != 22 {
		t.Errorf("%d records came with the gap, and the end is %d", len(got.records), got.end)
	}
	s.seek(p, gap.Resume)
	if got := s.await(p, 22).values(); !slices.Equal(got, []string{"20", "21"}) {
		t.Errorf("after the gap: %q", got)
	}
}

func TestRetentionUpToOurOffsetIsNoGap(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a", "b")
	deleteBefore(t, fake.Cluster, p, 2)
	testbed.Must(t, fake.Hooks.MoveTopicPartition(p.Topic, 0, 0))
	fake.Send(t, p.Topic, 0, "c")
	s := newSink(t, open(t, fake.Cluster))
	s.seek(p, topic.Position{Offset: 2, Epoch: 0})
	if got := s.await(p, 3); !slices.Equal(got.values(), []string{"c"}) || len(got.errs) > 0 {
		t.Errorf("got %q, errors %v", got.values(), got.errs)
	}
}

func TestOffsetPastTheEnd(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	cluster.Send(t, p.Topic, 0, "a", "b")
	s := newSink(t, open(t, cluster))
	s.seek(p, at(7))
	gap, got := awaitError[*GapError](s, p)
	if expectFault(t, got.err, fault.Setup, "offsets 2-6"); gap.Resume.Offset != 2 {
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
			running := newSink(t, client)
			running.seek(p, at(0))
			position := running.await(p, 6).next

			log := slices.Clone(kept)
			for i, value := range tail {
				log = append(log, batchOf(int64(3+i), int64(3+i), 1, value))
			}
			script.elect(t, log)
			restarted := newSink(t, client)
			restarted.seek(p, position)
			for _, s := range []*sink{running, restarted} {
				gap, got := awaitError[*GapError](s, p)
				if expectFault(t, got.err, fault.Setup, "truncated", "offsets 3-5"); got.next != position {
					t.Errorf("read on to %+v", got.next)
				}
				s.seek(p, gap.Resume)
				if got := s.await(p, int64(3+len(tail))).values(); !slices.Equal(got, tail) {
					t.Errorf("after the gap: %q, want %q", got, tail)
				}
			}
		})
	}
}

func TestNewLeaderIsNoTruncation(t *testing.T) {
	t.Parallel()
	corrupt := batchOf(0, 3, 0, "a")
	corrupt.bytes[len(corrupt.bytes)-2] ^= 1
	for name, before := range map[string]stored{
		"same": batchOf(0, 3, 0, "a"), "compacted away": batchOf(0, 1, 0, "a"), "emptied": batchOf(0, 3, 0), "corrupt since": corrupt,
	} {
		t.Run(name, func(t *testing.T) {
			script := newScript(t, []stored{before, batchOf(4, 4, 1, "b")})
			script.elect(t, script.logs[0])
			s := newSink(t, open(t, script.Cluster))
			s.seek(script.parts[0], topic.Position{Offset: 4, Epoch: 0})
			if got := s.await(script.parts[0], 5); !slices.Equal(got.values(), []string{"b"}) || len(got.errs) > 0 || got.next.Epoch != 1 {
				t.Errorf("got %q up to %+v, errors %v", got.values(), got.next, got.errs)
			}
		})
	}
}

func TestChunkHasOneEpoch(t *testing.T) {
	t.Parallel()
	script := newScript(t, []stored{batchOf(0, 0, 0, "0"), batchOf(1, 1, 3, "3"), batchOf(2, 2, 3, "3"), batchOf(3, 3, 4, "4")})
	s := newSink(t, open(t, script.Cluster))
	s.before = func(_ context.Context, c Chunk) {
		for rec := range c.Records {
			if string(rec.Value) != string(number(int(c.Next.Epoch))) {
				t.Errorf("a record of epoch %s is in a chunk of epoch %d", rec.Value, c.Next.Epoch)
			}
		}
	}
	s.seek(script.parts[0], at(0))
	s.await(script.parts[0], 4)
}

// gate is a Consumer that holds fetches back, as a full memory budget does.
type gate struct {
	*sink
	shut atomic.Bool
}

func (g *gate) Reserve(ctx context.Context, least, want int64) (int64, error) {
	for g.shut.Load() && sleep(ctx, shortPoll) {
		continue
	}
	return g.sink.Reserve(ctx, least, want)
}

func TestTopicCreatedAgain(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	p := topic.Partition{Topic: cluster.Topic(t, 1)}
	cluster.Send(t, p.Topic, 0, "old")
	cluster.Send(t, p.Topic, 0, "unread")
	client := open(t, cluster)
	held := newSink(t, client)
	held.grant.Store(1)
	g := &gate{sink: held}
	held.reader = client.NewReader(g)
	// With no fetch in flight, no error tells this reader of the deletion.
	held.before = func(_ context.Context, c Chunk) { g.shut.CompareAndSwap(false, c.Tag == 1 && c.Next.Offset == 0) }
	held.seek(p, at(0))
	testbed.Eventually(t, "the reader waits for memory", g.shut.Load)
	polling := newSink(t, client)
	polling.seek(p, at(0))
	position := polling.await(p, 2).next

	testbed.Must(t, cluster.DeleteTopic(t.Context(), p.Topic))
	_, got := awaitError[*fault.Error](polling, p)
	expectFault(t, got.err, fault.Setup, p.Topic, "Create it")
	testbed.Must(t, cluster.CreateTopic(t.Context(), p.Topic, 1))
	cluster.Send(t, p.Topic, 0, "new", "new", "new")
	// The reader trusts an id for a few round trips, which on a slow machine outlast all this. A task checks it again.
	testbed.Eventually(t, "the reader would ask for the id again", func() bool {
		held.reader.mu.Lock()
		defer held.reader.mu.Unlock()
		for _, l := range held.reader.lanes {
			if l.sightings[p.Topic].covers(time.Now(), l.gauge.delay) {
				return false
			}
		}
		return true
	})
	g.shut.Store(false)
	restarted := newSink(t, client)
	restarted.seek(p, position)

	for _, s := range []*sink{held, polling, restarted} {
		gap, got := awaitError[*GapError](s, p)
		if expectFault(t, got.err, fault.Setup, "created again", position.TopicID); slices.Contains(got.values(), "new") {
			t.Errorf("records of the new topic came before the error: %q", got.values())
		}
		s.seek(p, gap.Resume)
		if got := s.await(p, 3).values(); !slices.Equal(got, []string{"new", "new", "new"}) {
			t.Errorf("after the gap: %q", got)
		}
	}
}
