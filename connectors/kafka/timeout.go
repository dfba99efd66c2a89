package kafka

import (
	"context"
	"errors"
	"sync"
	"time"
)

// timeout is a context whose deadline can be postponed.
type timeout struct {
	context.Context
	// outer is the nearest enclosing timeout, or nil.
	outer *timeout

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
}

type timeoutKey struct{}

// WithTimeout is context.WithTimeout, but does not count the time that requests spend waiting for a throttle to end.
// Otherwise a long throttle would make every attempt at the same work time out.
func WithTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	outer, _ := ctx.Value(timeoutKey{}).(*timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	t := &timeout{Context: ctx, outer: outer, deadline: time.Now().Add(limit)}
	t.timer = time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })
	return t, func() {
		t.timer.Stop()
		cancel(nil)
	}
}

func (t *timeout) Value(key any) any {
	if key == (timeoutKey{}) {
		return t
	}
	return t.Context.Value(key)
}

func (t *timeout) Err() error {
	err := t.Context.Err()
	if err != nil && errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

// extendTimeouts postpones each deadline that ctx has from WithTimeout.
func extendTimeouts(ctx context.Context, by time.Duration) {
	for t, _ := ctx.Value(timeoutKey{}).(*timeout); t != nil; t = t.outer {
		t.mu.Lock()
		t.deadline = t.deadline.Add(by)
		t.timer.Reset(time.Until(t.deadline))
		t.mu.Unlock()
	}
}
