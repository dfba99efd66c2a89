package fetch

import (
	"runtime"
	"slices"
	"time"

	"millrace/internal/retry"
)

const (
	// How long a tail fetch may wait at the broker for records.
	longWait  = 10 * time.Second
	shortWait = 50 * time.Millisecond
	// Tail fetches start no more often than this, so that a slow stream of records arrives in groups.
	tailInterval             = 10 * time.Millisecond
	tailIntervalPerPartition = 10 * time.Microsecond
	// maxBacklogPartitions bounds the partitions of one backlog fetch.
	maxBacklogPartitions = 1000
)

// brokerFetcher schedules the fetches from one broker. The reader's mutex guards it.
//
// Cursors that are behind take turns in backlog fetches. Several of those run at once, and they never wait at the
// broker. Cursors that have caught up all share one tail fetch, which does wait.
//
// After a tail fetch that brought nothing, the next one waits long and reserves no memory. It is never interrupted,
// since that would close its connection. Until it returns, other cursors that catch up share short tail fetches.
type brokerFetcher struct {
	reader  *Reader
	address string
	sizer   fetchSizer
	// topicIDs has the id that this broker last gave for each topic.
	topicIDs map[string]cachedTopicID

	// These are the queues of cursors that are in no fetch.
	behind, caughtUp, toDiagnose []*cursor

	// fetches counts the running fetches, until their chunks have been consumed.
	fetches           int
	maxBacklogFetches int
	// startingBacklog is set while a backlog fetch waits for memory, before it takes its cursors.
	startingBacklog bool
	// Each of these is set while the one job of its kind runs.
	shortTailRunning, longTailRunning, diagnosing bool

	// lastTailBytes is the memory that the records of the latest tail fetch took.
	lastTailBytes int64
	nextTailAt    time.Time
}

func newBrokerFetcher(r *Reader, address string) *brokerFetcher {
	return &brokerFetcher{
		reader:   r,
		address:  address,
		sizer:    newFetchSizer(),
		topicIDs: map[string]cachedTopicID{},
		// With two more than there are cores, every core has work while some fetches are on the network.
		maxBacklogFetches: runtime.GOMAXPROCS(0) + 2,
	}
}

// dispatch starts whichever jobs are due. The caller holds the mutex.
func (b *brokerFetcher) dispatch() {
	if len(b.behind) > 0 && !b.startingBacklog && b.hasRoomForBacklogFetch() {
		b.startingBacklog = true
		b.startFetch(b.backlogFetch)
	}
	const maxTailFetches = 2 // one short and one long
	if len(b.caughtUp) > 0 && !b.shortTailRunning && b.fetches < b.maxBacklogFetches+maxTailFetches {
		b.shortTailRunning = true
		b.startFetch(b.tailFetch)
	}
	if len(b.toDiagnose) > 0 && !b.diagnosing {
		c := b.toDiagnose[0]
		b.toDiagnose = b.toDiagnose[1:]
		b.diagnosing = true
		b.reader.spawn(func() {
			b.diagnose(c)
			b.update(func() { b.diagnosing = false })
		})
	}
}

func (b *brokerFetcher) hasRoomForBacklogFetch() bool {
	limit := b.maxBacklogFetches
	if b.sizer.batchBytes == 0 {
		limit = 1 // No batch has been seen yet, and the first may be of any size.
	}
	if b.shortTailRunning {
		limit++
	}
	if b.longTailRunning {
		limit++
	}
	return b.fetches < limit
}

func (b *brokerFetcher) startFetch(run func()) {
	b.fetches++
	b.reader.spawn(func() {
		run()
		b.update(func() { b.fetches-- })
	})
}

// update runs change under the mutex, and then starts the jobs that have become due.
func (b *brokerFetcher) update(change func()) {
	b.reader.mu.Lock()
	defer b.reader.mu.Unlock()
	change()
	b.dispatch()
}

// awaitThrottle is called before a fetch reserves memory, so that others can use the memory during the wait.
func (b *brokerFetcher) awaitThrottle() {
	// It fails only if the reader is closed, and then no request is sent.
	_ = b.reader.client.AwaitFetchThrottle(b.reader.ctx, b.address)
}

func (b *brokerFetcher) backlogFetch() {
	f := &fetch{broker: b}
	defer f.releaseMemory()
	b.awaitThrottle()
	var minBytes, want int64
	b.update(func() {
		minBytes = b.sizer.batchBytes
		want = b.sizer.backlogMemory()
	})
	f.reserveMemory(minBytes, max(minBytes, want))
	b.update(func() {
		b.startingBacklog = false
		b.takeBehind(f)
		f.maxBytes = b.sizer.requestBytes(f, f.granted)
	})
	f.run(func() {})
}

// takeBehind gives f the cursors whose turn it is, until their backlogs would fill it. Each cursor may use all of the
// fetch's bytes, so the broker cuts off at most one batch, which then has to be fetched again.
func (b *brokerFetcher) takeBehind(f *fetch) {
	maxPartitions := maxBacklogPartitions
	var backlog int64
	for ; len(b.behind) > 0 && len(f.cursors) < maxPartitions && backlog <= f.granted; b.behind = b.behind[1:] {
		c := b.behind[0]
		if c.dropped.Load() {
			continue
		}
		if c.maxPartitions > 0 {
			maxPartitions = min(maxPartitions, c.maxPartitions)
			if len(f.cursors) >= maxPartitions {
				return
			}
		}
		f.cursors = append(f.cursors, c)
		backlog += c.backlogBytes()
	}
}

func (b *brokerFetcher) tailFetch() {
	f := &fetch{broker: b, wait: shortWait}
	defer f.releaseMemory()
	var due time.Time
	var want int64
	b.update(func() {
		due = b.nextTailAt
		want = min(4*b.lastTailBytes, b.sizer.backlogMemory())
	})
	_ = retry.Sleep(b.reader.ctx, time.Until(due)) // It fails only if the reader is closed, and then no request is sent.
	b.awaitThrottle()
	idle := want == 0
	if !idle {
		f.reserveMemory(0, max(want, minFetchBytes))
	}
	b.update(func() {
		f.cursors = withoutDropped(b.caughtUp)
		b.caughtUp = nil
		f.maxBytes = b.sizer.requestBytes(f, max(f.granted, minFetchBytes))
		b.nextTailAt = time.Now().Add(tailInterval + time.Duration(len(f.cursors))*tailIntervalPerPartition)
		if idle && !b.longTailRunning {
			f.wait = longWait
			b.longTailRunning = true
			b.shortTailRunning = false
		}
	})
	f.run(func() {
		b.lastTailBytes = f.decodedBytes
		if f.wait == longWait {
			b.longTailRunning = false
		} else {
			b.shortTailRunning = false
		}
	})
}

// requeue takes back the cursors of a fetch. The caller holds the mutex.
func (b *brokerFetcher) requeue(f *fetch) {
	b.behind = append(b.behind, f.behind...)
	// Cursors for which the response had no room go to the front, so that they do not lose their turn.
	b.behind = slices.Insert(b.behind, 0, f.unserved...)
	b.caughtUp = append(b.caughtUp, f.caughtUp...)
	b.toDiagnose = append(b.toDiagnose, f.toDiagnose...)
	for _, c := range f.redirected {
		follower := b.reader.broker(c.follower.address)
		follower.behind = append(follower.behind, c)
		follower.dispatch()
	}
}
