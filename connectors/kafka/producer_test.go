package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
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

func expectValues(t *testing.T, cluster *kafkatest.Cluster, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, rec := range cluster.Read(t, topic, len(want)) {
		got = append(got, string(rec.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic holds %.20q, want %q", got, want)
	}
}

// deafConn runs lose in place of reading a reply, once that reply has come.
type deafConn struct {
	net.Conn
	lose func()
	lost atomic.Bool
}

func (c *deafConn) Read(p []byte) (int, error) {
	if _, err := c.Conn.Read(p); err == nil && !c.lost.Swap(true) {
		c.lose()
	}
	return 0, io.EOF
}

func loseNextReply(c *Client, lose func()) {
	for _, conns := range c.idle {
		for _, conn := range conns {
			conn.socket.Conn = &deafConn{Conn: conn.socket.Conn, lose: lose}
		}
	}
}

func TestProducerNeitherRepeatsNorLoses(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic, client := cluster.Topic(t, 1, "max.message.bytes=10000"), open(t, cluster)
	p := client.NewProducer()
	write := func(end int64, values ...string) {
		t.Helper()
		if got, err := writeOnce(t.Context(), p, topic, values...); err != nil || got != end {
			t.Fatalf("%q ends at %d, %v; want %d", values, got, err, end)
		}
	}
	write(2, "a", "b")
	loseNextReply(client, func() {})
	write(4, "c", "d")

	if _, err := writeOnce(t.Context(), p, topic, string(noise(20_000))); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("a large record gives %v", err)
	}
	write(5, "e")

	// The caller gives up on a batch that was written. The next must not pass for its repeat.
	ctx, giveUp := context.WithCancel(t.Context())
	loseNextReply(client, giveUp)
	if _, err := writeOnce(ctx, p, topic, "f"); err == nil {
		t.Fatal("a write without a reply succeeds")
	}
	write(7, "g")
	expectValues(t, cluster, topic, "a", "b", "c", "d", "e", "f", "g")
}

func TestProducerTakesANewIDOnlyWhenThatIsSafe(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.NewFake(t, 2)
	topic, p := cluster.Topic(t, 1), open(t, cluster.Cluster).NewProducer()
	answer := func(code *kerr.Error) {
		cluster.Hooks.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if acks := r.(*kmsg.ProduceRequest).Acks; acks != -1 {
				t.Errorf("acks is %d", acks)
			}
			reply := r.ResponseKind().(*kmsg.ProduceResponse)
			reply.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: code.Code}}}}
			return reply, nil, true
		})
	}
	answer(kerr.UnknownProducerID)
	_, err := writeOnce(t.Context(), p, topic, "a")
	testbed.Must(t, err)

	testbed.Must(t, cluster.Hooks.MoveTopicPartition(topic, 0, 1-cluster.Hooks.LeaderFor(topic, 0)))
	_, err = writeOnce(t.Context(), p, topic, "b")
	testbed.Must(t, err)

	answer(kerr.NotEnoughReplicasAfterAppend)
	answer(kerr.OutOfOrderSequenceNumber)
	if _, err = writeOnce(t.Context(), p, topic, "c"); !disowned(err) {
		t.Fatalf("a batch that may have been written gives %v", err)
	}
	_, err = writeOnce(t.Context(), p, topic, "d")
	testbed.Must(t, err)
	expectValues(t, cluster.Cluster, topic, "a", "b", "d")
}

func TestWritersTakePartitionsInTurnAndAreFew(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.NewFake(t, 1, kfake.SeedTopics(4, "four"))
	p, counts := open(t, cluster.Cluster).NewProducer(), [4]int{}
	for range mostWriters {
		w, err := p.Writer(t.Context(), "four")
		testbed.Must(t, err)
		counts[w.Partition.Number]++
	}
	if _, err := p.Writer(t.Context(), "four"); !errors.Is(err, ErrBusy) || slices.Max(counts[:]) != mostWriters/4 {
		t.Errorf("one more gives %v, after %v", err, counts)
	}
}
