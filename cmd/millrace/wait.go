package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/retry"
)

// pollInterval is the wait between two checks of whether a command has taken effect.
const pollInterval = 200 * time.Millisecond

func timeoutFlag(cmd *cobra.Command) *time.Duration {
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait for the command to take effect")
	allowVariables(cmd, "timeout")
	return timeout
}

// await calls check until that returns "". Until then, check says what is pending, which is noted now and then.
func (o output) await(ctx context.Context, timeout time.Duration, check func() (pending string, err error)) error {
	start := time.Now()
	lastNote := start
	for {
		pending, err := check()
		switch {
		case err != nil || pending == "":
			return err
		case time.Since(start) >= timeout:
			return exitf(exitFinding, "the command stays in effect, but after %s %s", timeout, pending)
		case time.Since(lastNote) >= progressInterval:
			lastNote = time.Now()
			o.note("Waiting: %s", pending)
		}
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
