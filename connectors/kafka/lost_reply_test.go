package kafka_test

import (
	"context"
	"errors"
	"testing"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/produce"
	"millrace/internal/testbed/kafkatest"
)

// writeOnce writes one batch with a Writer of its own, and returns the offset after it.
func writeOnce(ctx context.Context, p *produce.Producer, topic string, values ...string) (int64, error) {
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

// This tests package produce. It is here because losing a reply takes access to the client's connections.
func TestProducerNeitherRepeatsNorLoses(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic := cluster.Topic(t, 1, "max.message.bytes=10000")
	client := kafka.OpenForTest(t, kafka.Options{Brokers: cluster.Addrs})
	p := produce.New(client)
	write := func(end int64, values ...string) {
		t.Helper()
		if got, err := writeOnce(t.Context(), p, topic, values...); err != nil || got != end {
			t.Fatalf("%q ends at %d, %v; want %d", values, got, err, end)
		}
	}
	write(2, "a", "b")
	kafka.LoseNextReply(client, func() {})
	write(4, "c", "d")

	if _, err := writeOnce(t.Context(), p, topic, string(kafkatest.Noise(20_000))); !errors.Is(err, produce.ErrTooLarge) {
		t.Fatalf("a large record gives %v", err)
	}
	write(5, "e")

	// The caller gives up on a batch that was written. The next must not pass for its repeat.
	ctx, giveUp := context.WithCancel(t.Context())
	kafka.LoseNextReply(client, giveUp)
	if _, err := writeOnce(ctx, p, topic, "f"); err == nil {
		t.Fatal("a write without a reply succeeds")
	}
	write(7, "g")
	cluster.ExpectValues(t, topic, "a", "b", "c", "d", "e", "f", "g")
}
