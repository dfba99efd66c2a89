package fetch

import (
	"slices"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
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
			consumer := newConsumer(t, open(t, script.Cluster))
			consumer.Seek(p, topic.Position{Offset: 4, Epoch: 0})
			if c.truncated {
				gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
				kafkatest.ExpectFault(t, got.Err, fault.Setup, "truncated", "offsets 2-3")
				consumer.Seek(p, gap.Resume)
			}
			if got := consumer.Await(p, 7); !slices.Equal(got.Values(), []string{"z"}) || len(got.Errs) > 0 {
				t.Errorf("got %q, errors %v", got.Values(), got.Errs)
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
	consumer := newConsumer(t, client)
	consumer.Seek(p, positions[p])
	if got := consumer.Await(p, 3); !slices.Equal(got.Values(), []string{"c"}) || len(got.Errs) > 0 {
		t.Errorf("got %q, errors %v", got.Values(), got.Errs)
	}
}

func TestAPositionWithoutAnEpochGetsOne(t *testing.T) {
	t.Parallel()
	script := newScript(t, []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 3, 0, "c", "d")})
	p := script.parts[0]
	consumer := newConsumer(t, open(t, script.Cluster))
	consumer.Seek(p, at(4))
	consumer.Await(p, 4)
	script.elect(t, []stored{batchOf(0, 1, 0, "a", "b"), batchOf(2, 5, 1, "e", "f", "g", "h")})
	_, got := fetchtest.AwaitError[*kafka.GapError](consumer, p)
	kafkatest.ExpectFault(t, got.Err, fault.Setup, "truncated", "offsets 2-3")
}
