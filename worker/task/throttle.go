package task

import (
	"context"
	"errors"
	"time"
)

// throttledClaim is the throttle that made a commit slow. It holds batches up until the claim can be confirmed.
type throttledClaim struct {
	cause error
	until time.Time
}

// noteSlowCommit is called under the lock.
func (t *Task) noteSlowCommit(confirmAt time.Time) {
	if cause := t.Source.Throttled(); cause != nil {
		// The commit that confirms the claim takes a moment too.
		t.throttledClaim = throttledClaim{cause, confirmAt.Add(slowCommit)}
	}
}

// throttle returns the throttle that slows the task, if one does. It is called under the lock.
func (t *Task) throttle() error {
	if err := t.Source.Throttled(); err != nil {
		return err
	}
	if time.Now().Before(t.throttledClaim.until) {
		return t.throttledClaim.cause
	}
	return nil
}

func (t *Task) isThrottled() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.throttle() != nil
}

// awaitCommit goes on waiting for as long as the task is throttled. It must hold no insert open.
func (t *Task) awaitCommit(ctx context.Context, r *commitRequest) error {
	for {
		if err := r.await(ctx); !errors.Is(err, errUnconfirmed) || ctx.Err() != nil || !t.isThrottled() {
			return err
		}
	}
}
