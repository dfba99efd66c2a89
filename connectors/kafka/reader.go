package kafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/internal/topic"
)

// routePause lets the Seeks and retries of one moment share a metadata request.
const routePause = 10 * time.Millisecond

// Reader fetches partitions with read_committed and hands them to a Consumer.
//
// Each Seek makes a cursor. The router finds the cursor's leader and puts it in that broker's
// lane, where it is fetched again and again, unless the leader sends it on to a follower's lane.
// After any trouble it rests and is routed anew.
type Reader struct {
	client   *Client
	consumer Consumer
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// mu also guards every lane.
	mu       sync.Mutex
	cursors  map[topic.Partition]*cursor
	lanes    map[string]*lane
	unrouted []*cursor
	routing  bool
}

// NewReader returns a reader of no partitions yet.
func (c *Client) NewReader(consumer Consumer) *Reader {
	ctx, cancel := context.WithCancel(context.Background())
	return &Reader{
		client: c, consumer: consumer, ctx: ctx, cancel: cancel,
		cursors: map[topic.Partition]*cursor{}, lanes: map[string]*lane{},
	}
}

// Seek starts to read p, or moves on to another position. Chunks with the tag of an earlier Seek
// may still arrive. It never blocks.
func (r *Reader) Seek(p topic.Partition, from topic.Position, tag uint64) {
	c := &cursor{partition: p, tag: tag, position: from, end: from.Offset, offsetCost: firstOffsetCost}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(p)
	r.cursors[p] = c
	r.reroute(c)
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

// drop leaves p's cursor where it is, to be discarded when it is next met. It needs mu.
func (r *Reader) drop(p topic.Partition) {
	if old := r.cursors[p]; old != nil {
		old.dropped.Store(true)
		delete(r.cursors, p)
	}
}

// spawn runs job unless the reader is closed. It needs mu.
func (r *Reader) spawn(job func()) {
	if r.ctx.Err() == nil {
		r.running.Go(job)
	}
}

// reroute needs mu.
func (r *Reader) reroute(cursors ...*cursor) {
	r.unrouted = append(r.unrouted, cursors...)
	if !r.routing && len(r.unrouted) > 0 {
		r.routing = true
		r.spawn(r.route)
	}
}

func (r *Reader) route() {
	r.mu.Lock()
	cursors := withoutDropped(r.unrouted)
	r.unrouted = nil
	r.mu.Unlock()

	routed := r.findLeaders(cursors)
	r.mu.Lock()
	for _, c := range routed {
		l := r.lane(c.leader.address)
		l.behind = append(l.behind, c)
	}
	for _, l := range r.lanes {
		l.dispatch()
	}
	r.mu.Unlock()

	sleep(r.ctx, routePause)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routing = false
	r.reroute()
}

// lane needs mu.
func (r *Reader) lane(address string) *lane {
	if r.lanes[address] == nil {
		r.lanes[address] = newLane(r, address)
	}
	return r.lanes[address]
}

// findLeaders returns the cursors that have one, and puts the others to rest.
func (r *Reader) findLeaders(cursors []*cursor) (routed []*cursor) {
	if len(cursors) == 0 {
		return nil
	}
	var notices []Chunk
	var failed []*cursor
	l, layoutErr := r.client.layout(r.ctx, topicsOf(cursors, (*cursor).topic))
	for _, c := range cursors {
		err := layoutErr
		if err == nil {
			err = c.follow(l)
		}
		if err == nil {
			routed = append(routed, c)
		} else {
			notices, failed = c.fail(notices, err), append(failed, c)
		}
	}
	r.consume(notices)
	r.rest(failed...)
	return routed
}

// rest routes each cursor anew after its rest.
func (r *Reader) rest(cursors ...*cursor) {
	for _, c := range cursors {
		time.AfterFunc(c.rest, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.reroute(c)
		})
	}
}

func (r *Reader) consume(chunks []Chunk) {
	if len(chunks) > 0 && r.ctx.Err() == nil {
		r.consumer.Consume(r.ctx, chunks)
	}
}

func withoutDropped(cursors []*cursor) []*cursor {
	return slices.DeleteFunc(cursors, func(c *cursor) bool { return c.dropped.Load() })
}
