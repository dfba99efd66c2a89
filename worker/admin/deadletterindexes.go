package admin

import (
	"context"
	"maps"
	"sync"
	"time"

	"millrace/worker/scan"
)

// indexIdleTimeout is how long the index of a connector's dead letters is kept after its last use.
const indexIdleTimeout = time.Hour

// deadLetterIndexes keeps the index of each connector's dead letters between requests. The zero value is ready to use.
type deadLetterIndexes struct {
	mu     sync.Mutex
	byName map[string]*keptIndex
}

type keptIndex struct {
	// lock guards index. It is a channel so that waiting for it can be cancelled.
	lock  chan struct{}
	index *scan.DeadLetterIndex
	// size is that of the index after its last use. The lock of deadLetterIndexes guards it.
	size   int64
	expiry *time.Timer
}

// use calls do with the index of a topic. Afterwards it drops indexes if all together hold more than maxBytes.
func (c *deadLetterIndexes) use(
	ctx context.Context, t deadLetterTopic, maxBytes int64, do func(*scan.DeadLetterIndex) error,
) error {
	kept := c.find(t.config.Name)
	select {
	case kept.lock <- struct{}{}:
		defer func() { <-kept.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if kept.index == nil || !kept.index.Matches(t.partition.Topic, t.start, t.end) {
		kept.index = scan.NewDeadLetterIndex(t.partition.Topic, t.config.Name, t.start)
	}
	err := do(kept.index)
	c.trim(kept, maxBytes)
	return err
}

func (c *deadLetterIndexes) find(name string) *keptIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.byName[name]; kept != nil {
		kept.expiry.Reset(indexIdleTimeout)
		return kept
	}
	if c.byName == nil {
		c.byName = map[string]*keptIndex{}
	}
	drop := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byName, name)
	}
	c.byName[name] = &keptIndex{lock: make(chan struct{}, 1), expiry: time.AfterFunc(indexIdleTimeout, drop)}
	return c.byName[name]
}

// trim drops the index that was just used only if it is too large by itself.
func (c *deadLetterIndexes) trim(used *keptIndex, maxBytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	used.size = used.index.Size()
	if used.size > maxBytes {
		used.index = nil
		used.size = 0
	}
	total := used.size
	maps.DeleteFunc(c.byName, func(_ string, other *keptIndex) bool {
		if other == used {
			return false
		}
		if total+other.size > maxBytes {
			other.expiry.Stop()
			return true
		}
		total += other.size
		return false
	})
}
