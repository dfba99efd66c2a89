package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"millrace/worker"
)

// gone is the state of a connector whose status answers 404.
const gone worker.State = "deleted"

// transition is an order to a connector, and the state that it leads to.
type transition struct {
	verb, short    string
	method, suffix string
	// until is empty if there is nothing to wait for, and done is then what to say.
	until worker.State
	done  string
	// confirm is a request to make once the state is reached.
	confirm string
}

func newPauseCommand() *cobra.Command {
	return transition{verb: "pause", short: "Pause connectors once their batches have landed",
		method: http.MethodPut, suffix: "/pause", until: worker.Paused, done: "paused"}.command()
}

func newResumeCommand() *cobra.Command {
	return transition{verb: "resume", short: "Resume paused or stopped connectors", method: http.MethodPut, suffix: "/resume", done: "resumed"}.command()
}

func newStopCommand() *cobra.Command {
	return transition{verb: "stop", short: "Stop connectors, to change their offsets or move them to another cluster",
		method: http.MethodPut, suffix: "/stop", until: worker.Stopped, confirm: "/stop?seal=true", done: "stopped"}.command()
}

func newRestartCommand() *cobra.Command {
	return transition{verb: "restart", short: "Restart the tasks of connectors", method: http.MethodPost, suffix: "/restart?includeTasks=true", done: "restarting"}.command()
}

func newDeleteCommand() *cobra.Command {
	return transition{verb: "delete", short: "Delete connectors; their offsets and rows stay", method: http.MethodDelete, until: gone, done: "deleted"}.command()
}

func (t transition) command() *cobra.Command {
	cmd := &cobra.Command{Use: t.verb + " NAME...", Short: t.short, Args: cobra.MinimumNArgs(1)}
	timeout := new(replyTime)
	if t.until != "" {
		timeout = timeoutFlag(cmd)
	}
	return connectorCommand(cmd, func(ctx context.Context, c *client, names []string) error {
		// A mistyped name must not leave the order half carried out.
		for _, name := range names {
			if _, err := c.status(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range names {
			if err := c.order(ctx, t.method, pathOf("connectors", name)+t.suffix, nil); err != nil {
				return err
			}
		}
		for _, name := range names {
			if err := c.await(ctx, *timeout, func() (string, error) { return t.pending(ctx, c, name) }); err != nil {
				return err
			}
		}
		return c.done("%s: %s", strings.Join(names, ", "), t.done)
	})
}

func (t transition) pending(ctx context.Context, c *client, name string) (string, error) {
	if t.until == "" {
		return "", nil
	}
	status, err := c.status(ctx, name)
	switch {
	case t.until == gone && isRefusal(err, http.StatusNotFound):
		return "", nil
	case err != nil:
		return "", err
	case status.Connector.State != t.until:
		return fmt.Sprintf("%s is not %s yet: its batches must settle first; see `millrace status`", name, t.done), nil
	case t.confirm == "":
		return "", nil
	}
	if err := c.order(ctx, t.method, pathOf("connectors", name)+t.confirm, nil); err != nil {
		return "", fmt.Errorf("%s is %s, but Kafka lacks its last offsets, so do not move it yet: %w", name, t.done, err)
	}
	return "", nil
}
