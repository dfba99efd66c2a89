package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"millrace/internal/retry"
)

// Timeout limits every wait. It can be long, because only a failing test waits until it ends.
const Timeout = 90 * time.Second

// Poll calls check until it returns nil. If ctx ends or the wait times out first, it returns check's last error.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	backoff := retry.Backoff{First: 5 * time.Millisecond, Max: 100 * time.Millisecond}
	for failures := 0; ; failures++ {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if retry.Sleep(ctx, backoff.Delay(failures)) != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// Eventually waits until holds returns true, and fails the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	EventuallyNil(t, what, func() error {
		if holds() {
			return nil
		}
		return errors.New("it never happened")
	})
}

// EventuallyNil is Eventually for a check that can say what is still wrong.
func EventuallyNil(t testing.TB, what string, check func() error) {
	t.Helper()
	// This cannot use the test's context, which has ended by the time clean-up functions run.
	if err := Poll(context.Background(), func(context.Context) error { return check() }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Skip skips a test that lacks a server, or fails it when MILLRACE_TEST_NO_SKIP is 1.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("MILLRACE_TEST_NO_SKIP") == "1" {
		t.Fatal("MILLRACE_TEST_NO_SKIP forbids this skip: " + reason)
	}
	t.Skip(reason)
}

// RunsSlowTests reports whether MILLRACE_TEST_SLOW is 1, as it is in CI.
func RunsSlowTests() bool { return os.Getenv("MILLRACE_TEST_SLOW") == "1" }

// Slow skips a test unless slow tests were asked for. That keeps go test ./... quick.
func Slow(t testing.TB) {
	t.Helper()
	if !RunsSlowTests() {
		t.Skip("this test is slow: set MILLRACE_TEST_SLOW=1 to run it")
	}
}
