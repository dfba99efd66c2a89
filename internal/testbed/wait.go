package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because only a failing test waits it out.
const Patience = 90 * time.Second

// Poll calls check until it returns nil. When ctx or Patience ends first, it gives check's last error.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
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
	// Not the test's context: that has ended by the time clean-up functions run.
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
