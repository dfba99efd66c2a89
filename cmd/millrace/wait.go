package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/retry"
)

const pollTime = 200 * time.Millisecond

func timeoutFlag(cmd *cobra.Command) *time.Duration {
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait for the order to take effect")
	allowVariables(cmd, "timeout")
	return timeout
}

// await asks until nothing is pending, and notes now and then what is.
func (c *client) await(ctx context.Context, timeout time.Duration, ask func() (pending string, err error)) error {
	for start, noted := time.Now(), time.Now(); ; {
		pending, err := ask()
		switch {
		case err != nil || pending == "":
			return err
		case time.Since(start) >= timeout:
			return exitf(exitFinding, "the order stands, but after %s %s", timeout, pending)
		case time.Since(noted) >= progressTime:
			noted = time.Now()
			c.note("Waiting: %s", pending)
		}
		if err := retry.Sleep(ctx, pollTime); err != nil {
			return err
		}
	}
}
