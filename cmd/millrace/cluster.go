package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/worker"
)

func newWorkersCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "workers", Short: "List the workers", Args: cobra.NoArgs}, listWorkers)
}

func listWorkers(ctx context.Context, c *client, _ []string) error {
	cluster, err := get[worker.ClusterStatus](ctx, c, "/cluster")
	if err != nil {
		return err
	}
	if cluster.Error != "" {
		c.note("This may be out of date: %s", cluster.Error)
	}
	return c.show(cluster, func() {
		table(c.output, []string{"WORKER", "ADDRESS", "PARTITIONS", "STATE"}, cluster.Workers, func(w worker.WorkerStatus) []any {
			var states []string
			if w.ID == cluster.Leader {
				states = append(states, "leader")
			}
			if w.Draining {
				states = append(states, "draining")
			}
			if w.Unreachable {
				states = append(states, "unreachable")
			}
			return []any{w.ID, w.Address, w.Partitions, cmp.Or(strings.Join(states, ", "), "working")}
		})
	})
}

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drain WORKER", Short: "Move a worker's partitions to the others", Args: cobra.ExactArgs(1)}
	undo := cmd.Flags().Bool("undo", false, "let the worker take partitions again")
	timeout := timeoutFlag(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		for _, w := range complete[worker.ClusterStatus](cmd, "/cluster").Workers {
			ids = append(ids, w.ID)
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		method, outcome := http.MethodPut, "holds no partitions"
		if *undo {
			method, outcome = http.MethodDelete, "takes partitions again"
		}
		err := c.order(ctx, method, pathOf("cluster", "workers", args[0], "drain"), nil)
		if err == nil && !*undo {
			err = c.await(ctx, *timeout, func() (string, error) { return stillHeld(ctx, c, args[0]) })
		}
		if err != nil {
			return err
		}
		return c.done("Worker %s %s", args[0], outcome)
	})
}

func stillHeld(ctx context.Context, c *client, id string) (string, error) {
	cluster, err := get[worker.ClusterStatus](ctx, c, "/cluster")
	for _, w := range cluster.Workers {
		if w.ID == id && w.Partitions > 0 {
			return fmt.Sprintf("worker %s still holds %d partitions", id, w.Partitions), nil
		}
	}
	return "", err
}

type rebalanced struct {
	DryRun bool          `json:"dry_run"`
	Moves  []worker.Move `json:"moves"`
}

func newRebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rebalance [NAME]", Short: "Even out the measured load of one connector, or of all", Args: cobra.MaximumNArgs(1)}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the moves and make none")
	allowVariables(cmd, "dry-run")
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		path := "/cluster"
		if len(args) > 0 {
			path = pathOf("connectors", args[0])
		}
		result, err := call[rebalanced](ctx, c, http.MethodPost, fmt.Sprintf("%s/rebalance?dry_run=%t", path, *dryRun), nil)
		if err != nil {
			return err
		}
		return c.show(result, func() {
			if len(result.Moves) == 0 {
				c.say("No move would make the load more even")
				return
			}
			table(c.output, []string{"CONNECTOR", "TOPIC", "PARTITION", "FROM", "TO", "LOAD"}, result.Moves, func(m worker.Move) []any {
				return []any{m.Connector, m.Topic, m.Partition, m.From, m.To, humanize.IBytes(uint64(m.BytesPerSecond)) + "/s"}
			})
			if result.DryRun {
				c.say("This was a dry run: nothing has moved")
			}
		})
	})
}
