package kafka

import (
	"slices"
	"testing"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestTruncationThatCompactionHides(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// laterEpochAt is where the new leader began to write.
		laterEpochAt int
		truncated    bool
	}{"cut": {2, true}, "not cut": {4, false}} {
		t.Run(name, func(t *testing.T) {
			// The script serves the compacted log, and kfake knows where its epochs begin.
			script := newScript(t, []stored{batchOf(0, 1, 0, "a", "b"), batchOf(6, 6, 1, "z")})
			p := script.parts[0]
			script.Send(t, p.Topic, 0, slices.Repeat([]string{"old"}, c.laterEpochAt)...)
			script.elect(t, script.logs[0])
			script.Send(t, p.Topic, 0, "new")
			s := newSink(t, open(t, script.Cluster))
			s.seek(p, topic.Position{Offset: 4, Epoch: 0})
			if c.truncated {
				gap, got := awaitError[*GapError](s, p)
				expectFault(t, got.err, fault.Setup, "truncated", "offsets 2-3")
				s.seek(p, gap.Resume)
			}
			if got := s.await(p, 7); !slices.Equal(got.values(), []string{"z"}) || len(got.errs) > 0 {
				t.Errorf("got %q, errors %v", got.values(), got.errs)
			}
		})
	}
}

func TestABoundOnTheEpochSurvivesCleanElections(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	client := open(t, fake.Cluster)
	fake.Send(t, p.Topic, 0, "a", "b")
	testbed.Must(t, fake.Hooks.MoveTopicPartition(p.Topic, 0, 0))
	positions, err := client.Positions(t.Context(), map[topic.Partition]int64{p: 2})
	testbed.Must(t, err)
	if at := positions[p]; at.Offset != 2 || at.TopicID == "" || at.Epoch != topic.EpochAtMost(1) {
		t.Fatalf("the position is %+v", at)
	}
	testbed.Must(t, fake.Hooks.MoveTopicPartition(p.Topic, 0, 0))
	fake.Send(t, p.Topic, 0, "c")
	s := newSink(t, client)
	s.seek(p, positions[p])
	if got := s.await(p, 3); !slices.Equal(got.values(), []string{"c"}) || len(got.errs) > 0 {
		t.Errorf("got %q, errors %v", got.values(), got.errs)
	}
}

func TestAPositionWithoutAnEpochGetsOne(t *testing.T) {
	t.Parallel()
	script := newScript(t, []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 3, 0, "c", "d")})
	p := script.parts[0]
	s := newSink(t, open(t, script.Cluster))
	s.seek(p, at(4))
	s.await(p, 4)
	script.elect(t, []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 5, 1, "e", "f", "g", "h")})
	_, got := awaitError[*GapError](s, p)
	expectFault(t, got.err, fault.Setup, "truncated", "offsets 2-3")
}

// testEpochEnd checks the request that is written by hand against Apache Kafka, with the manual's ACLs.
func (a apache) testEpochEnd(t *testing.T) {
	p := topic.Partition{Topic: a.Topic(t, 1)}
	a.Send(t, p.Topic, 0, "a", "b", "c")
	options := a.sasl
	options.SASL = SASL{Mechanism: Plain, User: "loader", Password: password}
	client := openWith(t, options)
	var at leader
	testbed.EventuallyNil(t, "the leader is known", func() error {
		l, err := client.layout(t.Context(), []string{p.Topic})
		if err == nil {
			at, err = l.leader(p)
		}
		return err
	})
	if end, err := client.epochEnd(t.Context(), at, p, at.epoch); end != 3 || err != nil {
		t.Errorf("the epoch ends at %d: %v", end, err)
	}
	// sarama goes on with the same connection.
	_, err := client.Offsets(t.Context(), []topic.Partition{p}, Latest)
	testbed.Must(t, err)
}
