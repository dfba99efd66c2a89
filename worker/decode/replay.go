package decode

import (
	"context"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// Replay says how to decode a chunk of the dead-letter topic.
type Replay struct {
	// Until is the offset at which the replay ends.
	Until int64
	// Ledger shows which records are read again from their own topics. Their dead letters are left out.
	Ledger coordinator.Ledger
}

// RepeatCache finds the dead letters that repeat an earlier one, which happens because they are produced at least
// once. That takes a read of the whole topic, so the result is kept for all chunks of a replay.
type RepeatCache struct {
	// lock is held during that read. It is a channel because simulated time stands still while a mutex is awaited.
	lock chan struct{}
	// offsets are the repeats in topic before the offset until.
	topic   string
	topicID string
	until   int64
	offsets map[int64]bool
}

// NewRepeatCache returns an empty cache.
func NewRepeatCache() *RepeatCache { return &RepeatCache{lock: make(chan struct{}, 1)} }

// find returns the offsets of a connector's repeated dead letters in a chunk's topic, at least up to the offset until.
func (c *RepeatCache) find(
	ctx context.Context, source scan.Source, chunk kafka.Chunk, connector string, until int64,
) (map[int64]bool, error) {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	p := chunk.Partition
	if c.topic == p.Topic && c.topicID == chunk.Next.TopicID && c.until >= until {
		return c.offsets, nil
	}
	starts, err := source.Offsets(ctx, []topic.Partition{p}, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	index := scan.NewDeadLetterIndex(p.Topic, connector, topic.Position{Offset: starts[p], Epoch: topic.NoEpoch})
	if err := index.Extend(ctx, source, until); err != nil {
		return nil, err
	}
	c.topic = p.Topic
	c.topicID = chunk.Next.TopicID
	c.until = until
	c.offsets = index.Repeats()
	return c.offsets, nil
}
