// Package retry waits between attempts.
package retry

import (
	"context"
	"time"
)

// Sleep waits for d, or until ctx ends. It returns the error of ctx.
func Sleep(ctx context.Context, d time.Duration) error { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is Sleep, but also ends when it can receive from wake.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err()
}

// Backoff is a delay that starts at First and doubles with each failure, up to Max.
type Backoff struct{ First, Max time.Duration }

// Delay returns the time to wait before the next attempt. It is First if none has failed before the last one.
func (b Backoff) Delay(earlierFailures int) time.Duration {
	delay := b.First
	for ; earlierFailures > 0 && delay < b.Max; earlierFailures-- {
		delay *= 2
	}
	return min(delay, b.Max)
}
