package decode

import (
	"context"

	"millrace/connectors/kafka/deadletter"
	"millrace/coordinator"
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
	until   int64
	offsets map[int64]bool
}

// NewRepeatCache returns an empty cache.
func NewRepeatCache() *RepeatCache { return &RepeatCache{lock: make(chan struct{}, 1)} }

// find returns the offsets of a connector's repeated dead letters, at least up to the offset until.
func (c *RepeatCache) find(
	ctx context.Context, source scan.Source, topic, connector string, until int64,
) (map[int64]bool, error) {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.topic == topic && c.until >= until {
		return c.offsets, nil
	}
	offsets := map[int64]bool{}
	noteRepeat := func(offset int64, _ deadletter.Parsed, repeat bool) error {
		if repeat {
			offsets[offset] = true
		}
		return nil
	}
	err := scan.DeadLetters(ctx, source, topic, connector, until, noteRepeat)
	if err != nil {
		return nil, err
	}
	c.topic = topic
	c.until = until
	c.offsets = offsets
	return offsets, nil
}
