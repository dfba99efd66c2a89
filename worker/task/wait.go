package task

import (
	"context"
	"time"
)

// signal wakes one goroutine. Signals that it has not yet taken count as one.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// event wakes all who wait for its next firing. Its owner's lock guards it.
type event struct{ waiting chan struct{} }

func (e *event) next() <-chan struct{} {
	if e.waiting == nil {
		e.waiting = make(chan struct{})
	}
	return e.waiting
}

func (e *event) fire() {
	if e.waiting != nil {
		close(e.waiting)
		e.waiting = nil
	}
}

// alarm gathers, during one step, how soon the next is needed.
type alarm struct {
	now  time.Time
	wait time.Duration
}

// reached reports whether a time has come, and otherwise asks for a step then.
func (a *alarm) reached(at time.Time) bool {
	if at.After(a.now) {
		a.wait = min(a.wait, at.Sub(a.now))
		return false
	}
	return true
}

// sleep ends after d, with ctx, or when woken.
func sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-woken:
	}
}

// backoff is the pause after so many failures in a row.
func backoff(failures int) time.Duration {
	return min(25*time.Millisecond<<min(failures, 10), 3*time.Second)
}
