package fetch

import (
	"time"

	"millrace/internal/topic"
)

// overdueAfter is longer than any fetch waits at a healthy broker.
const overdueAfter = longWait + 2*time.Second

// OverdueSince returns when p was first requested in vain, if that was too long ago, and otherwise zero. A broker that
// hangs causes an error only after several timeouts, and one that withholds records causes none.
func (r *Reader) OverdueSince(p topic.Partition) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.cursors[p]; c != nil {
		if since := c.unservedSince.Load(); since != nil && time.Since(*since) > overdueAfter {
			return *since
		}
	}
	return time.Time{}
}

// trackedRoundTrip is roundTrip, and keeps the cursors' unservedSince.
func (f *fetch) trackedRoundTrip() {
	now := time.Now()
	for _, c := range f.cursors {
		c.unservedSince.CompareAndSwap(nil, &now)
	}
	f.roundTrip()
	for _, c := range f.cursors {
		if c.failures == 0 {
			c.unservedSince.Store(nil)
		}
	}
}
