package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"millrace/worker/api"
)

func newSkipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip NAME TOPIC PARTITION",
		Short: "Dead-letter the record that blocks a partition, or accept a gap",
		Args:  cobra.ExactArgs(3),
	}
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		name, topic, partition := args[0], args[1], args[2]
		if err := c.worker.Skip(ctx, name, topic, partition); err != nil {
			return err
		}
		return c.done("Partition %s of %s goes on past what blocked it", partition, topic)
	})
}

func newDeadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters NAME",
		Short: "List a connector's dead letters, or load those that now pass",
		Args:  cobra.ExactArgs(1),
	}
	from := cmd.Flags().Int64("from", 0, "the position to list from")
	limit := cmd.Flags().Int("limit", 100, "the most to list")
	replay := cmd.Flags().Bool("replay", false, "load all that now pass, each once")
	timeout := timeoutFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("replay", "from")
	cmd.MarkFlagsMutuallyExclusive("replay", "limit")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		if *replay {
			return replayDeadLetters(ctx, c, args[0], *timeout)
		}
		return listDeadLetters(ctx, c, args[0], *from, *limit)
	})
}

func listDeadLetters(ctx context.Context, c *invocation, name string, from int64, limit int) error {
	deadLetters, err := c.worker.DeadLetters(ctx, name, from, limit)
	if err != nil {
		return err
	}
	err = c.show(deadLetters, func() {
		t := c.table("POSITION", "TOPIC", "PARTITION", "OFFSET", "VALUE", "ERROR")
		for _, d := range deadLetters {
			t.row(d.Position, d.Topic, d.Partition, d.Offset, shorten(textOf(d.Value), 60), d.Error)
		}
		t.flush()
	})
	if len(deadLetters) == limit {
		c.note("There may be more: add --from %d", deadLetters[limit-1].Position+1)
	}
	if err != nil {
		return err
	}
	// Counting can take longer than a page, and the list is of use without it.
	summary, err := c.worker.DeadLetterSummary(ctx, name)
	if err != nil {
		c.note("The dead letters could not be counted: %v", err)
		return nil
	}
	c.note("%s", describeDeadLetters(summary))
	return nil
}

func describeDeadLetters(s api.DeadLetterSummary) string {
	text := fmt.Sprintf("Dead letters waiting: %d.", s.Waiting)
	switch r := s.Replay; {
	case r == nil:
	case r.Remaining > 0:
		text += fmt.Sprintf(" Replay under way: %d loaded, %d failed again, %d to go.", r.Loaded, r.FailedAgain, r.Remaining)
	default:
		text += fmt.Sprintf(" Last replay: %d loaded, %d failed again.", r.Loaded, r.FailedAgain)
	}
	return text
}

func textOf(b *api.Bytes) string {
	switch {
	case b == nil:
		return "null"
	case b.Text != nil:
		return *b.Text
	}
	return "base64:" + base64.StdEncoding.EncodeToString(b.Base64)
}

func replayDeadLetters(ctx context.Context, c *invocation, name string, timeout time.Duration) error {
	replay, err := c.worker.Replay(ctx, name)
	if err != nil {
		return err
	}
	if replay.From >= replay.To {
		return c.done("%s has no dead letters to replay", name)
	}
	// The replay has ended when the first remaining dead letter, if there is one, lies beyond it.
	err = c.await(ctx, timeout, func() (pending string, err error) {
		remaining, err := c.worker.DeadLetters(ctx, name, 0, 1)
		if len(remaining) == 0 || remaining[0].Position >= replay.To {
			return "", err
		}
		return fmt.Sprintf("the replay is at position %d of %d; it goes on while the connector runs",
			remaining[0].Position, replay.To), nil
	})
	if err != nil {
		return err
	}
	summary, err := c.worker.DeadLetterSummary(ctx, name)
	if err != nil {
		return fmt.Errorf("the replay has ended, but its result could not be counted: %w", err)
	}
	if summary.Waiting > 0 {
		return exitf(exitFinding, "the replay has ended. %s See `millrace dead-letters %s`",
			describeDeadLetters(summary), name)
	}
	return c.done("%s", describeDeadLetters(summary))
}
