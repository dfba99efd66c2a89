// Package fetch reads partitions with read_committed, and hands their records to a kafka.Consumer. It notices when a
// log does not continue from a position, and keeps its fetches within the memory that the consumer grants.
//
// Each Seek makes a cursor, which moves through these steps:
//
//  1. The Reader looks up the partition's leader, and queues the cursor at that broker's brokerFetcher (reader.go).
//  2. The brokerFetcher puts it into one fetch after another (broker.go), which a fetchSizer sizes (sizer.go).
//  3. Each response decides where the cursor goes next (response.go). Usually it is queued again. The leader may also
//     redirect it to a follower (follower.go).
//  4. If it cannot advance, it is diagnosed, to find a gap, a truncation or an unreadable batch (diagnose.go).
//  5. After an error or a diagnosis it backs off, and returns to step 1.
//
// sarama's own consumer does not serve here. It takes no context, hides the offsets of transaction markers, and costs
// an allocation and a channel send for each record. BenchmarkBacklog compares the two.
package fetch

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/internal/retry"
	"millrace/internal/topic"
)

// minRouteInterval lets Seeks and retries that come at about the same time share one metadata request.
const minRouteInterval = 10 * time.Millisecond

// Reader fetches partitions for one consumer. It is safe for concurrent use.
type Reader struct {
	client   *kafka.Client
	consumer kafka.Consumer
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// mu guards the fields below, and every brokerFetcher.
	mu      sync.Mutex
	cursors map[topic.Partition]*cursor
	// brokers are keyed by address.
	brokers map[string]*brokerFetcher
	// unrouted are the cursors whose leader must be looked up, and routing is set while a goroutine does that.
	unrouted []*cursor
	routing  bool
}

// NewReader returns a reader that has no partitions yet. The caller must close it.
func NewReader(client *kafka.Client, consumer kafka.Consumer) *Reader {
	ctx, cancel := context.WithCancel(context.Background())
	return &Reader{
		client:   client,
		consumer: consumer,
		ctx:      ctx,
		cancel:   cancel,
		cursors:  map[topic.Partition]*cursor{},
		brokers:  map[string]*brokerFetcher{},
	}
}

// Seek starts to read p, or moves to another position in it. Chunks with the tag of an earlier Seek may still arrive.
// It never blocks.
func (r *Reader) Seek(p topic.Partition, from topic.Position, tag uint64) {
	c := &cursor{partition: p, tag: tag, position: from, end: from.Offset, bytesPerOffset: initialBytesPerOffset}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(p)
	r.cursors[p] = c
	r.unrouted = append(r.unrouted, c)
	r.startRouting()
}

// Stop ends the reading of p. Chunks that were already fetched may still arrive. It never blocks.
func (r *Reader) Stop(p topic.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(p)
}

// Close ends all fetches, and waits for the calls to the consumer that are running.
func (r *Reader) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}

// drop marks p's cursor, so that the queue or goroutine that has it discards it. The caller holds mu.
func (r *Reader) drop(p topic.Partition) {
	if old := r.cursors[p]; old != nil {
		old.dropped.Store(true)
		delete(r.cursors, p)
	}
}

// spawn runs job on a new goroutine, unless the reader is closed. The caller holds mu.
func (r *Reader) spawn(job func()) {
	if r.ctx.Err() == nil {
		r.running.Go(job)
	}
}

// startRouting starts route if it has work and is not running. The caller holds mu.
func (r *Reader) startRouting() {
	if !r.routing && len(r.unrouted) > 0 {
		r.routing = true
		r.spawn(r.route)
	}
}

// route queues each unrouted cursor at its leader.
func (r *Reader) route() {
	r.mu.Lock()
	cursors := withoutDropped(r.unrouted)
	r.unrouted = nil
	r.mu.Unlock()

	routed := r.findLeaders(cursors)
	r.mu.Lock()
	for _, c := range routed {
		b := r.broker(c.leader.Address)
		b.behind = append(b.behind, c)
	}
	for _, b := range r.brokers {
		b.dispatch()
	}
	r.mu.Unlock()

	_ = retry.Sleep(r.ctx, minRouteInterval) // It fails only if the reader is closed, and then nothing more starts.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routing = false
	r.startRouting()
}

// broker returns the fetcher for an address. The caller holds mu.
func (r *Reader) broker(address string) *brokerFetcher {
	if r.brokers[address] == nil {
		r.brokers[address] = newBrokerFetcher(r, address)
	}
	return r.brokers[address]
}

// findLeaders returns the cursors that have a leader. The others back off.
func (r *Reader) findLeaders(cursors []*cursor) (routed []*cursor) {
	if len(cursors) == 0 {
		return nil
	}
	var statuses []kafka.Chunk
	var failed []*cursor
	metadata, metadataErr := r.client.Metadata(r.ctx, kafka.TopicNames(partitionsOf(cursors)))
	for _, c := range cursors {
		err := metadataErr
		if err == nil {
			err = c.setLeader(metadata)
		}
		if err != nil {
			statuses = c.fail(statuses, err)
			failed = append(failed, c)
			continue
		}
		routed = append(routed, c)
	}
	r.consume(statuses)
	r.routeAfterBackoff(failed...)
	return routed
}

func (r *Reader) routeAfterBackoff(cursors ...*cursor) {
	for _, c := range cursors {
		time.AfterFunc(c.backoff, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unrouted = append(r.unrouted, c)
			r.startRouting()
		})
	}
}

func (r *Reader) consume(chunks []kafka.Chunk) {
	if len(chunks) > 0 && r.ctx.Err() == nil {
		r.consumer.Consume(r.ctx, chunks)
	}
}

// newMeter returns the meter for a fetch that has been granted the given number of bytes. The caller must close it.
func (r *Reader) newMeter(granted int64) *memory.Meter {
	var source memory.Source
	if bounded, ok := r.consumer.(kafka.Bounded); ok {
		source = bounded.FetchMemory()
	}
	return new(memory.NewMeter(source, granted))
}

func withoutDropped(cursors []*cursor) []*cursor {
	return slices.DeleteFunc(cursors, func(c *cursor) bool { return c.dropped.Load() })
}

func partitionsOf(cursors []*cursor) []topic.Partition {
	parts := make([]topic.Partition, len(cursors))
	for i, c := range cursors {
		parts[i] = c.partition
	}
	return parts
}
