package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/retry"
	"millrace/worker/api"
)

// watchInterval is how often `status --watch` queries the worker.
const watchInterval = 2 * time.Second

// statusResult is what `status --json` prints.
type statusResult struct {
	api.Status
	Partitions []api.PartitionStatus `json:"partitions"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show a connector's state, lag and problems",
		Args:  cobra.ExactArgs(1),
	}
	watch := cmd.Flags().Bool("watch", false, "show it again whenever it changes, until Ctrl-C")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		name := args[0]
		if *watch {
			return watchStatus(ctx, c, name)
		}
		state, err := showStatus(ctx, c, name)
		if err == nil && state == api.Failed {
			return exitf(exitFinding, "%s has failed", name)
		}
		return err
	})
}

// overallState returns the connector's own state, unless one of its tasks has failed. If the result has no trace,
// it gets the first one of a task.
func overallState(status api.Status) api.StateInfo {
	overall := status.Connector
	for _, task := range status.Tasks {
		if overall.State != api.Failed && task.State == api.Failed {
			overall = task.StateInfo
		}
		overall.Trace = cmp.Or(overall.Trace, task.Trace)
	}
	return overall
}

func showStatus(ctx context.Context, c *invocation, name string) (api.State, error) {
	status, err := c.worker.Status(ctx, name)
	if err != nil {
		return "", err
	}
	// The status is worth showing even when etcd is unavailable, and so the partitions are unknown.
	partitions, partitionsErr := c.worker.Partitions(ctx, name)
	result := statusResult{Status: status.WithVersion(""), Partitions: partitions}
	showErr := c.show(result, func() { printStatus(c.output, name, result) })
	return overallState(status).State, cmp.Or(partitionsErr, showErr)
}

func printStatus(o output, name string, result statusResult) {
	o.printf("%s is %s", name, overallState(result.Status).State)
	if len(result.Partitions) > 0 {
		t := o.table("TOPIC", "PARTITION", "WORKER", "OFFSET", "LAG", "STATE")
		for _, p := range result.Partitions {
			lag := "?"
			if p.Lag != nil {
				lag = fmt.Sprint(*p.Lag)
			}
			t.row(p.Topic, p.Partition, cmp.Or(p.Worker, "-"), p.Offset, lag, p.State)
		}
		t.flush()
	}

	problems := []string{result.Connector.Trace}
	for _, task := range result.Tasks {
		problems = append(problems, task.Trace)
	}
	for _, p := range result.Partitions {
		problems = append(problems, p.Error)
	}
	for i, problem := range problems {
		// A task's trace ends with the error of its worst partition, which need not be printed twice.
		includesIt := func(earlier string) bool { return strings.HasSuffix(earlier, problem) }
		if problem != "" && !slices.ContainsFunc(problems[:i], includesIt) {
			o.printf("\n%s", problem)
		}
	}
}

// watchStatus prints the status whenever it changes. After a first answer it goes on through errors, so that it
// outlasts a worker's restart.
func watchStatus(ctx context.Context, c *invocation, name string) error {
	var last string
	for {
		var text strings.Builder
		buffered := *c
		buffered.out = &text
		_, err := showStatus(ctx, &buffered, name)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && last == "":
			return err
		case err != nil:
			c.note("%v", err)
		case text.String() != last:
			last = text.String()
			c.note("--- %s", time.Now().Format(time.TimeOnly))
			fmt.Fprint(c.out, last)
		}
		_ = retry.Sleep(ctx, watchInterval)
	}
}
