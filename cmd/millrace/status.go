package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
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
	// LastInsertSeconds is left out by --watch, which would otherwise find a change every time.
	LastInsertSeconds *float64 `json:"last_insert_seconds,omitempty"`
}

// waitTime matches how long a wait has lasted, which can differ between two replies.
var waitTime = regexp.MustCompile(`\d+ s\b`)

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
		state, err := showStatus(ctx, c, name, lastInsertSeconds(ctx, c, name))
		if err == nil && state == api.Failed {
			return exitf(exitFinding, "%s has failed", name)
		}
		return err
	})
}

// overallState returns the connector's own state, unless one of its tasks has failed. A task's trace comes before
// the connector's, so that a connector which is pausing still shows the error that holds it up.
func overallState(status api.Status) api.StateInfo {
	overall := status.Connector
	var taskTrace string
	for _, task := range status.Tasks {
		if overall.State != api.Failed && task.State == api.Failed {
			return task.StateInfo
		}
		taskTrace = cmp.Or(taskTrace, task.Trace)
	}
	if overall.State != api.Failed && !strings.Contains(overall.Trace, taskTrace) {
		overall.Trace = strings.TrimSpace(taskTrace + "\n" + overall.Trace)
	}
	return overall
}

// lastInsertSeconds returns nil if the age of the last insert is not known. The status reports any error.
func lastInsertSeconds(ctx context.Context, c *invocation, name string) *float64 {
	overview, _ := c.worker.Overview(ctx)
	for _, connector := range overview.Connectors {
		if connector.Name == name {
			return connector.LastInsertSeconds
		}
	}
	return nil
}

func showStatus(ctx context.Context, c *invocation, name string, lastInsert *float64) (api.State, error) {
	status, err := c.worker.Status(ctx, name)
	if err != nil {
		return "", err
	}
	// The status is worth showing even when etcd is unavailable, and so the partitions are unknown.
	partitions, partitionsErr := c.worker.Partitions(ctx, name)
	result := statusResult{Status: status.WithVersion(""), Partitions: partitions, LastInsertSeconds: lastInsert}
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
	if age := result.LastInsertSeconds; age != nil {
		o.printf("The last insert was %s ago.", time.Duration(*age)*time.Second)
	}

	problems := []string{result.Connector.Trace}
	for _, task := range result.Tasks {
		problems = append(problems, task.Trace)
	}
	for _, p := range result.Partitions {
		problems = append(problems, p.Error)
	}
	var printed []string
	for _, problem := range problems {
		// A task's trace ends with the error of its worst partition, which need not be printed twice.
		withoutTimes := waitTime.ReplaceAllString(problem, "")
		includesIt := func(earlier string) bool { return strings.HasSuffix(earlier, withoutTimes) }
		if problem != "" && !slices.ContainsFunc(printed, includesIt) {
			o.printf("\n%s", problem)
			printed = append(printed, withoutTimes)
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
		_, err := showStatus(ctx, &buffered, name, nil)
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
