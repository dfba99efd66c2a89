package produce

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

// writeOnce writes one batch with a Writer of its own, and returns the offset after it.
func writeOnce(ctx context.Context, p *Producer, topic string, values ...string) (int64, error) {
	w, err := p.Writer(ctx, topic)
	if err != nil {
		return 0, err
	}
	defer w.Close()
	var batch [][]byte
	for _, value := range values {
		batch = append(batch, []byte(value))
	}
	err = w.Write(ctx, batch)
	return w.End, err
}

func TestProducerTakesANewIDOnlyWhenThatIsSafe(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.NewFake(t, 2)
	topic, p := cluster.Topic(t, 1), newProducer(t, cluster.Cluster)
	failNextProduce := func(code *kerr.Error) {
		cluster.Hooks.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if acks := r.(*kmsg.ProduceRequest).Acks; acks != -1 {
				t.Errorf("acks is %d", acks)
			}
			reply := r.ResponseKind().(*kmsg.ProduceResponse)
			reply.Topics = []kmsg.ProduceResponseTopic{
				{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: code.Code}}},
			}
			return reply, nil, true
		})
	}
	failNextProduce(kerr.UnknownProducerID)
	_, err := writeOnce(t.Context(), p, topic, "a")
	testbed.Must(t, err)

	testbed.Must(t, cluster.Hooks.MoveTopicPartition(topic, 0, 1-cluster.Hooks.LeaderFor(topic, 0)))
	_, err = writeOnce(t.Context(), p, topic, "b")
	testbed.Must(t, err)

	failNextProduce(kerr.NotEnoughReplicasAfterAppend)
	failNextProduce(kerr.OutOfOrderSequenceNumber)
	if _, err = writeOnce(t.Context(), p, topic, "c"); !isProducerIDLost(err) {
		t.Fatalf("a batch that may have been written gives %v", err)
	}
	_, err = writeOnce(t.Context(), p, topic, "d")
	testbed.Must(t, err)
	cluster.ExpectValues(t, topic, "a", "b", "d")
}

func TestWritersTakePartitionsInTurnAndAreFew(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.NewFake(t, 1, kfake.SeedTopics(4, "four"))
	p, counts := newProducer(t, cluster.Cluster), [4]int{}
	for range maxWriters {
		w, err := p.Writer(t.Context(), "four")
		testbed.Must(t, err)
		counts[w.Partition.Number]++
	}
	if _, err := p.Writer(t.Context(), "four"); !errors.Is(err, ErrBusy) || slices.Max(counts[:]) != maxWriters/4 {
		t.Errorf("one more gives %v, after %v", err, counts)
	}
}
