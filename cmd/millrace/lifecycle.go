package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/restapi/client"
	"millrace/worker/api"
)

// deleted stands for the state of a connector whose status answers 404.
const deleted api.State = "deleted"

// transition is a command that changes the state of one or more connectors.
type transition struct {
	verb    string
	short   string
	request func(worker *client.Client, ctx context.Context, name string) error
	// until is the state to wait for. It is empty if the command does not wait.
	until api.State
	// outcome is the word that is printed at the end.
	outcome string
}

func newPauseCommand() *cobra.Command {
	return transition{
		verb:    "pause",
		short:   "Pause connectors once their batches have landed",
		request: (*client.Client).Pause,
		until:   api.Paused,
		outcome: "paused",
	}.command()
}

func newResumeCommand() *cobra.Command {
	return transition{
		verb:    "resume",
		short:   "Resume paused or stopped connectors",
		request: (*client.Client).Resume,
		outcome: "resumed",
	}.command()
}

func newStopCommand() *cobra.Command {
	return transition{
		verb:    "stop",
		short:   "Stop connectors, to change their offsets or move them to another cluster",
		request: (*client.Client).Stop,
		until:   api.Stopped,
		outcome: "stopped",
	}.command()
}

func newRestartCommand() *cobra.Command {
	return transition{
		verb:    "restart",
		short:   "Restart the tasks of connectors",
		request: (*client.Client).Restart,
		outcome: "restarting",
	}.command()
}

func newDeleteCommand() *cobra.Command {
	return transition{
		verb:    "delete",
		short:   "Delete connectors; their offsets and rows stay",
		request: (*client.Client).Delete,
		until:   deleted,
		outcome: "deleted",
	}.command()
}

func (t transition) command() *cobra.Command {
	cmd := &cobra.Command{Use: t.verb + " NAME...", Short: t.short, Args: cobra.MinimumNArgs(1)}
	var timeout *time.Duration
	if t.until != "" {
		timeout = timeoutFlag(cmd)
	}
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, names []string) error {
		// Check all names first, so that a mistyped one does not leave the command half done.
		for _, name := range names {
			if _, err := c.worker.Status(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range names {
			if err := t.request(c.worker, ctx, name); err != nil {
				return err
			}
		}
		if t.until != "" {
			for _, name := range names {
				if err := t.finish(ctx, c, name, *timeout); err != nil {
					return err
				}
			}
		}
		return c.done("%s: %s", strings.Join(names, ", "), t.outcome)
	})
}

// finish waits until a connector has reached the state. After a stop, it also waits for the final offsets.
func (t transition) finish(ctx context.Context, c *invocation, name string, timeout time.Duration) error {
	err := c.await(ctx, timeout, func() (string, error) { return t.pending(ctx, c, name) })
	if err != nil || t.until != api.Stopped {
		return err
	}
	if err := c.worker.CommitFinalOffsets(ctx, name); err != nil {
		return fmt.Errorf("%s is stopped, but Kafka lacks its last offsets, so do not move it yet: %w", name, err)
	}
	return nil
}

// pending says what a connector waits for, or returns "" if it has reached the state.
func (t transition) pending(ctx context.Context, c *invocation, name string) (string, error) {
	status, err := c.worker.Status(ctx, name)
	switch {
	case t.until == deleted && client.HasStatus(err, http.StatusNotFound):
		return "", nil
	case err != nil || status.Connector.State == t.until:
		return "", err
	}
	return fmt.Sprintf("%s is not %s yet: its batches must settle first; see `millrace status`", name, t.outcome), nil
}
