package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"millrace/worker"
)

func newSkipCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "skip NAME TOPIC PARTITION", Short: "Dead-letter the record that blocks a partition, or accept a gap", Args: cobra.ExactArgs(3)}
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if err := c.order(ctx, http.MethodPost, pathOf("connectors", args[0], "partitions", args[1], args[2], "skip"), nil); err != nil {
			return err
		}
		return c.done("Partition %s of %s goes on past what blocked it", args[2], args[1])
	})
}

func newDeadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dead-letters NAME", Short: "List a connector's dead letters, or load those that now pass", Args: cobra.ExactArgs(1)}
	from := cmd.Flags().Int64("from", 0, "the position to list from")
	limit := cmd.Flags().Int("limit", 100, "the most to list")
	replay := cmd.Flags().Bool("replay", false, "load all that now pass, each once")
	timeout := timeoutFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("replay", "from")
	cmd.MarkFlagsMutuallyExclusive("replay", "limit")
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if *replay {
			return replayLetters(ctx, c, args[0], *timeout)
		}
		letters, err := c.letters(ctx, args[0], *from, *limit)
		if err != nil {
			return err
		}
		if len(letters) == *limit {
			defer c.note("There may be more: add --from %d", letters[len(letters)-1].Position+1)
		}
		return c.show(letters, func() {
			table(c.output, []string{"POSITION", "TOPIC", "PARTITION", "OFFSET", "VALUE", "ERROR"}, letters, func(l worker.DeadLetter) []any {
				return []any{l.Position, l.Topic, l.Partition, l.Offset, shorten(textOf(l.Value), 60), l.Error}
			})
		})
	})
}

func (c *client) letters(ctx context.Context, name string, from int64, limit int) ([]worker.DeadLetter, error) {
	return get[[]worker.DeadLetter](ctx, c, fmt.Sprintf("%s?from=%d&limit=%d", pathOf("connectors", name, "dead-letters"), from, limit))
}

func textOf(b *worker.Bytes) string {
	switch {
	case b == nil:
		return "null"
	case b.Text != nil:
		return *b.Text
	}
	return "base64:" + base64.StdEncoding.EncodeToString(b.Base64)
}

func replayLetters(ctx context.Context, c *client, name string, timeout time.Duration) error {
	replay, err := call[worker.Replay](ctx, c, http.MethodPost, pathOf("connectors", name, "dead-letters", "replay"), nil)
	if err != nil {
		return err
	}
	if replay.From >= replay.To {
		return c.done("%s has no dead letters to replay", name)
	}
	var left []worker.DeadLetter
	err = c.await(ctx, timeout, func() (_ string, err error) {
		if left, err = c.letters(ctx, name, 0, 1); len(left) > 0 && left[0].Position < replay.To {
			return fmt.Sprintf("the replay is at position %d of %d; it goes on while the connector runs", left[0].Position, replay.To), nil
		}
		return "", err
	})
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return exitf(exitFinding, "the replay has ended, but there are new dead letters, or some failed again; see `millrace dead-letters`")
	}
	return c.done("%s has loaded all its dead letters", name)
}
