package task

import (
	"time"

	"millrace/internal/retry"
)

// backoff is the pause after failures in a row, of a batch, a partition or the commits to the group.
var backoff = retry.Backoff{First: 25 * time.Millisecond, Max: 3 * time.Second}

// signal wakes one goroutine. Several signals that it has not yet received count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

// send never blocks.
func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// broadcast wakes all goroutines that wait for its next firing. The task's lock guards it.
type broadcast struct{ waiting chan struct{} }

// next returns a channel that the next firing closes.
func (b *broadcast) next() <-chan struct{} {
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

func (b *broadcast) hasWaiters() bool { return b.waiting != nil }

func (b *broadcast) fire() {
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}

// nextWakeup collects, during one pass of a loop, how soon the next pass is needed.
type nextWakeup struct {
	now  time.Time
	wait time.Duration
}

func newWakeup() *nextWakeup { return &nextWakeup{now: time.Now(), wait: time.Hour} }

// at makes the next pass come no later than a time.
func (w *nextWakeup) at(when time.Time) { w.wait = min(w.wait, when.Sub(w.now)) }

// reached reports whether a time has come. If not, it makes the next pass come no later than that.
func (w *nextWakeup) reached(when time.Time) bool {
	if when.After(w.now) {
		w.at(when)
		return false
	}
	return true
}
