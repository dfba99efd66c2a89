package kafka

import (
	"runtime"
	"slices"
	"time"
)

const (
	longPoll  = 10 * time.Second
	shortPoll = 50 * time.Millisecond
	// Polls start no more often than this, so that a trickle arrives in groups.
	pollPace             = 10 * time.Millisecond
	pollPacePerPartition = 10 * time.Microsecond
	// maxCrowd bounds the partitions of one pull.
	maxCrowd = 1000
)

// lane schedules the fetches from one broker. The reader's mutex guards it.
//
// Cursors with a backlog are pulled in turn, by several fetches at once, which never wait at the
// broker. The others are polled together. A poll that follows an empty one is long and reserves no
// memory. It is never interrupted, which would cost its connection: cursors that catch up
// meanwhile get short polls until it returns.
type lane struct {
	reader  *Reader
	address string
	gauge   gauge
	// sightings say, for each topic, when this broker last told its id.
	sightings map[string]sighting

	behind, caughtUp, suspects []*cursor

	// jobs counts pulls and polls until their chunks have been consumed.
	jobs, maxPulls int
	// Each of these is true while one job does so.
	startingPull, pollingShort, pollingLong, examining bool
	// polled is the memory that the latest poll brought.
	polled   int64
	nextPoll time.Time
}

func newLane(r *Reader, address string) *lane {
	// Two more than the cores, so that every core has work while some fetches are on the network.
	return &lane{reader: r, address: address, gauge: newGauge(), sightings: map[string]sighting{}, maxPulls: runtime.GOMAXPROCS(0) + 2}
}

// dispatch starts whichever jobs are due. It needs the mutex.
func (l *lane) dispatch() {
	pulls := l.maxPulls
	if l.gauge.batchCost == 0 {
		pulls = 1 // the first batch may be of any size
	}
	if len(l.behind) > 0 && !l.startingPull && l.jobs < pulls+count(l.pollingLong)+count(l.pollingShort) {
		l.startingPull = true
		l.start(l.pull)
	}
	if len(l.caughtUp) > 0 && !l.pollingShort && l.jobs < l.maxPulls+2 {
		l.pollingShort = true
		l.start(l.poll)
	}
	if len(l.suspects) > 0 && !l.examining {
		c := l.suspects[0]
		l.suspects, l.examining = l.suspects[1:], true
		l.reader.spawn(func() {
			l.examine(c)
			l.update(func() { l.examining = false })
		})
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (l *lane) start(job func()) {
	l.jobs++
	l.reader.spawn(func() {
		job()
		l.update(func() { l.jobs-- })
	})
}

// update changes the lane under the mutex, and starts what has become due.
func (l *lane) update(change func()) {
	l.reader.mu.Lock()
	defer l.reader.mu.Unlock()
	change()
	l.dispatch()
}

// awaitThrottle comes before a fetch reserves memory, which others can use meanwhile.
func (l *lane) awaitThrottle() {
	// It fails only when the reader is closed, and then no fetch is made.
	_ = l.reader.client.awaitThrottle(l.reader.ctx, route{l.address, fetches})
}

func (l *lane) pull() {
	f := &fetch{lane: l}
	defer f.release()
	l.awaitThrottle()
	var least, want int64
	l.update(func() { least, want = l.gauge.batchCost, l.gauge.want() })
	f.reserve(least, max(least, want))
	l.update(func() {
		l.startingPull = false
		l.takeBehind(f)
		f.maxBytes = l.gauge.wireBytes(f, f.granted)
	})
	f.run(func() {})
}

// takeBehind gives f the cursors whose turn it is, until their backlogs would fill it. Each may
// use all of the fetch, so that at most one batch is cut off at the limit and fetched again.
func (l *lane) takeBehind(f *fetch) {
	crowd, backlog := maxCrowd, int64(0)
	for ; len(l.behind) > 0 && len(f.cursors) < crowd && backlog <= f.granted; l.behind = l.behind[1:] {
		c := l.behind[0]
		if c.dropped.Load() {
			continue
		}
		if c.crowd > 0 {
			if crowd = min(crowd, c.crowd); len(f.cursors) >= crowd {
				return
			}
		}
		f.cursors, backlog = append(f.cursors, c), backlog+c.backlog()
	}
}

func (l *lane) poll() {
	f := &fetch{lane: l, wait: shortPoll}
	defer f.release()
	var due time.Time
	var want int64
	l.update(func() { due, want = l.nextPoll, min(4*l.polled, l.gauge.want()) })
	sleep(l.reader.ctx, time.Until(due))
	l.awaitThrottle()
	if want > 0 {
		f.reserve(0, max(want, minFetch))
	}
	l.update(func() {
		f.cursors, l.caughtUp = withoutDropped(l.caughtUp), nil
		f.maxBytes = l.gauge.wireBytes(f, max(f.granted, minFetch))
		l.nextPoll = time.Now().Add(pollPace + time.Duration(len(f.cursors))*pollPacePerPartition)
		if want == 0 && !l.pollingLong {
			f.wait, l.pollingLong, l.pollingShort = longPoll, true, false
		}
	})
	f.run(func() {
		if l.polled = f.cost; f.wait == longPoll {
			l.pollingLong = false
		} else {
			l.pollingShort = false
		}
	})
}

// requeue takes back the cursors of a fetch. It needs the mutex.
func (l *lane) requeue(f *fetch) {
	l.behind = append(l.behind, f.behind...)
	// Those for which the response had no room keep their turn.
	l.behind = slices.Insert(l.behind, 0, f.unserved...)
	l.caughtUp = append(l.caughtUp, f.caughtUp...)
	l.suspects = append(l.suspects, f.suspects...)
	for _, c := range f.redirected {
		to := l.reader.lane(c.follower.address)
		to.behind = append(to.behind, c)
		to.dispatch()
	}
}
