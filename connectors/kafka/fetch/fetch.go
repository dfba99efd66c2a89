package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/wire"
	"millrace/connectors/memory"
	"millrace/internal/retry"
)

// reserveRetryDelay is the wait after the consumer has failed to reserve memory.
const reserveRetryDelay = 50 * time.Millisecond

// fetch is one Fetch request and its outcome. It belongs to one goroutine.
type fetch struct {
	broker  *brokerFetcher
	cursors []*cursor
	// wait is how long the broker may wait for records. It is 0 for a backlog fetch.
	wait time.Duration
	// maxBytes limits the response, and granted is the memory that the consumer has reserved for decoding it.
	maxBytes int64
	granted  int64

	meter   *memory.Meter
	traffic wire.Traffic
	records *wire.Buffer
	// decodedBytes is the memory of the batches that were accepted, and batches is their number.
	decodedBytes int64
	batches      int
	// statuses are the empty chunks for the consumer, and chunks are the others.
	statuses, chunks []kafka.Chunk
	// served are the cursors that got batches.
	served []*cursor

	// Each cursor ends in exactly one of these lists, unless it was dropped.
	behind     []*cursor // It got batches, and there are more.
	unserved   []*cursor // It got nothing, although there may be batches for it.
	caughtUp   []*cursor // It is at the end of the log.
	toDiagnose []*cursor // It cannot advance, for a reason that is not yet known.
	failed     []*cursor // It must back off, and then look up its leader again.
	redirected []*cursor // Its leader has named a follower.
}

// reserveMemory waits for a grant. It returns without one only if the reader is closed.
func (f *fetch) reserveMemory(minBytes, want int64) {
	r := f.broker.reader
	for {
		granted, err := r.consumer.Reserve(r.ctx, minBytes, want)
		if err == nil {
			f.granted = granted
			return
		}
		if retry.Sleep(r.ctx, reserveRetryDelay) != nil {
			return
		}
	}
}

func (f *fetch) releaseMemory() {
	if f.granted > 0 {
		f.broker.reader.consumer.Release(f.granted)
		f.granted = 0
	}
}

// run sends the request and delivers the result. The cursors return to their queues before their records are consumed,
// so that the next fetch overlaps with that work. onRequeue is called at that moment, under the mutex.
func (f *fetch) run(onRequeue func()) {
	r := f.broker.reader
	f.meter = r.newMeter(f.granted)
	defer f.meter.Close()
	f.checkLeaders()
	if len(f.cursors) > 0 && r.ctx.Err() == nil {
		f.trackedRoundTrip()
	}
	r.consume(f.statuses)
	r.routeAfterBackoff(f.failed...)
	f.broker.update(func() {
		f.broker.sizer.observe(f)
		f.broker.requeue(f)
		onRequeue()
	})
	r.consume(f.chunks)
	if f.records != nil {
		f.records.Release()
	}
}

func newFetchRequest(maxBytes int64, wait time.Duration) *sarama.FetchRequest {
	return &sarama.FetchRequest{
		Version:      wire.FetchVersion,
		Isolation:    sarama.ReadCommitted,
		SessionEpoch: -1, // no fetch session
		MinBytes:     1,
		MaxBytes:     int32(maxBytes),
		MaxWaitTime:  int32(wait.Milliseconds()),
	}
}

// roundTrip sends the request, and sorts the cursors by what the response has for each.
func (f *fetch) roundTrip() {
	r := f.broker.reader
	wait := f.wait
	if slices.ContainsFunc(f.cursors, (*cursor).followerIsBehind) {
		// Return soon, to notice if the follower does not catch up.
		wait = min(wait, shortWait)
	}
	ctx := r.ctx
	if slices.ContainsFunc(f.cursors, (*cursor).onFollower) {
		// Give up early on a follower that hangs, since the leader can serve the fetch instead.
		var cancel context.CancelFunc
		ctx, cancel = kafka.WithTimeout(ctx, wait+kafka.AttemptTimeout)
		defer cancel()
	}
	request := newFetchRequest(f.maxBytes, wait)
	request.RackID = f.rack()
	for _, c := range f.cursors {
		request.AddBlock(c.partition.Topic, c.partition.Number, c.fetchOffset(), request.MaxBytes, c.leader.Epoch)
	}

	result, err := r.client.Fetch(ctx, f.broker.address, request, f.meter)
	f.traffic = result.Traffic
	var topicIDs map[string]string
	if err == nil {
		f.records = result.Records
		topicIDs, err = f.topicIDs(ctx)
	}
	for _, c := range f.cursors {
		topicID, hasRecords := topicIDs[c.partition.Topic]
		switch {
		case c.dropped.Load():
		case err != nil:
			f.fail(c, err)
		case hasRecords && topicID != c.leader.TopicID:
			// The topic was deleted or created again. The next lookup of the leader reports that.
			f.fail(c, nil)
		default:
			f.handlePartition(c, result.Response.GetBlock(c.partition.Topic, c.partition.Number), request.RackID != "")
		}
	}
}
