package retry

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestADelayDoublesUpToItsMaximum(t *testing.T) {
	b := Backoff{First: time.Second, Max: 5 * time.Second}
	for failures, seconds := range map[int]float64{0: 1, 1: 2, 2: 4, 3: 5, math.MaxInt: 5} {
		if got := b.Delay(failures); got.Seconds() != seconds {
			t.Errorf("after %d failures: got %s", failures, got)
		}
	}
}

func TestASleepEndsWithItsTimeItsContextOrAWakeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wake := make(chan struct{})
		close(wake)
		start := time.Now()
		check := func(err, wantErr error, want time.Duration) {
			t.Helper()
			if got := time.Since(start); got != want || !errors.Is(err, wantErr) {
				t.Errorf("it ended at %s with %v, want %s and %v", got, err, want, wantErr)
			}
		}
		check(SleepOrWake(ctx, time.Second, wake), nil, 0)
		check(Sleep(ctx, time.Second), nil, time.Second)
		check(Sleep(ctx, time.Hour), context.DeadlineExceeded, time.Minute)
	})
}
