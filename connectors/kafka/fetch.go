package kafka

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/memory"
)

// fetchVersion is the last whose fields have fixed sizes, and in which sarama tells a null list
// from an empty one. The next adds nothing that sarama can use.
const fetchVersion = 11

// Bounded is a Consumer that limits what a fetch may hold beyond its grant. If a producer's batch
// does not fit even alone, its partition gets a chunk whose Err is a *memory.ShortError.
type Bounded interface {
	Consumer
	FetchMemory() memory.Source
}

// newMeter returns the meter of a fetch that has been granted so many bytes. It must be closed.
func (r *Reader) newMeter(granted int64) *memory.Meter {
	var source memory.Source
	if bounded, ok := r.consumer.(Bounded); ok {
		source = bounded.FetchMemory()
	}
	return new(memory.NewMeter(source, granted))
}

func isShort(err error) bool { return is[*memory.ShortError](err) }

// fetch is one request and what comes of it. It belongs to one goroutine.
type fetch struct {
	lane     *lane
	cursors  []*cursor
	wait     time.Duration
	maxBytes int64
	granted  int64

	traffic traffic
	meter   *memory.Meter
	haul    *haul
	// cost is the memory that the response's batches hold.
	cost            int64
	batches         int
	notices, chunks []Chunk
	// served are the cursors that got batches.
	served []*cursor
	// Each cursor ends in one of these, unless it was dropped.
	behind, unserved, caughtUp, suspects, resting, redirected []*cursor
}

// reserve waits for memory. It gets none only when the reader is closed.
func (f *fetch) reserve(least, want int64) {
	r := f.lane.reader
	for {
		granted, err := r.consumer.Reserve(r.ctx, least, want)
		if err == nil {
			f.granted = granted
			return
		}
		if !sleep(r.ctx, shortPoll) {
			return
		}
	}
}

func (f *fetch) release() {
	if f.granted > 0 {
		f.lane.reader.consumer.Release(f.granted)
		f.granted = 0
	}
}

// run fetches and delivers. It calls freed, under the mutex, as the cursors return to their lane,
// which is before their records are consumed.
func (f *fetch) run(freed func()) {
	r := f.lane.reader
	f.meter = r.newMeter(f.granted)
	defer f.meter.Close()
	f.checkLeaders()
	if len(f.cursors) > 0 && r.ctx.Err() == nil {
		f.exchange()
	}
	r.consume(f.notices)
	r.rest(f.resting...)
	f.lane.update(func() {
		f.lane.gauge.observe(f)
		f.lane.requeue(f)
		freed()
	})
	r.consume(f.chunks)
	if f.haul != nil {
		f.haul.release()
	}
}

func newFetchRequest(maxBytes int64, wait time.Duration) *sarama.FetchRequest {
	return &sarama.FetchRequest{
		Version: fetchVersion, Isolation: sarama.ReadCommitted, SessionEpoch: -1,
		MaxBytes: int32(maxBytes), MinBytes: 1, MaxWaitTime: int32(wait.Milliseconds()),
	}
}

// fetch returns a response, whose records are in the haul.
func (c *conn) fetch(request *sarama.FetchRequest, meter *memory.Meter) (*sarama.FetchResponse, *haul, error) {
	c.socket.meter = meter
	response, err := c.broker.Fetch(request)
	if err != nil {
		return nil, nil, err
	}
	c.socket.throttle = response.ThrottleTime
	h := c.socket.haul
	if c.socket.haul = nil; response.ErrorCode != 0 {
		return nil, nil, sarama.KError(response.ErrorCode)
	}
	return response, h, nil
}

func (f *fetch) exchange() {
	r := f.lane.reader
	ctx, wait := r.ctx, f.wait
	if slices.ContainsFunc(f.cursors, (*cursor).awaitsFollower) {
		wait = min(wait, shortPoll)
	}
	if slices.ContainsFunc(f.cursors, (*cursor).onFollower) {
		// The leader could answer in place of a follower that hangs.
		var cancel context.CancelFunc
		ctx, cancel = WithTimeout(ctx, wait+attemptTimeout)
		defer cancel()
	}
	request := newFetchRequest(f.maxBytes, wait)
	request.RackID = f.rack()
	for _, c := range f.cursors {
		request.AddBlock(c.topic(), c.partition.Number, c.fetchOffset(), request.MaxBytes, c.leader.epoch)
	}
	if len(f.cursors) == 1 {
		// The partition's own limit does the same, and cannot cost us the aborted transactions.
		request.MaxBytes = math.MaxInt32
	}
	var response *sarama.FetchResponse
	err := r.client.use(ctx, route{f.lane.address, fetches}, func(conn *conn) (err error) {
		response, f.haul, err = conn.fetch(request, f.meter)
		f.traffic = conn.socket.traffic
		return err
	})
	var ids map[string]string
	if err == nil {
		ids, err = f.lane.topicIDs(ctx, f.haul, f.traffic)
	}
	for _, c := range f.cursors {
		switch id, sighted := ids[c.topic()]; {
		case c.dropped.Load():
		case err != nil:
			f.fail(c, err)
		case sighted && id != c.leader.topicID:
			// The router will name what happened.
			f.fail(c, nil)
		default:
			f.accept(c, response.GetBlock(c.topic(), c.partition.Number), request.RackID != "")
		}
	}
}

// unpack decodes as many of a partition's batches as the fetch has memory for.
func (f *fetch) unpack(c *cursor, set []byte) ([]batch, error) {
	if err := f.haul.short[c.partition]; err != nil {
		return nil, err
	}
	room := 2 * max(f.granted, nearFetch)
	f.haul.plain.expect(f.meter, int(min(int64(float64(len(set))*(c.expansion-1)), room)))
	return f.haul.unpack(set, room)
}

// lackMemory tells the consumer at once that it must find more memory for a cursor's next batch.
func (f *fetch) lackMemory(c *cursor, err error) {
	if !c.unproven {
		// The log does go on from the position.
		f.notices = c.succeed(f.notices)
	}
	// The leader has the same batch.
	c.follower = nil
	// A passing fault would be told only after several tries.
	f.fail(c, fault.Setupf("%s offset %d: reading the producer's batch: %w", c.partition, c.position.Offset, err))
	c.rest = longRest
}
