package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/restapi/client"
	"millrace/worker/api"
)

func newWorkersCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "workers", Short: "List the workers", Args: cobra.NoArgs}, listWorkers)
}

func listWorkers(ctx context.Context, c *invocation, _ []string) error {
	cluster, err := c.worker.Cluster(ctx)
	if err != nil {
		return err
	}
	if cluster.Error != "" {
		c.note("This may be out of date: %s", cluster.Error)
	}
	return c.show(cluster, func() {
		t := c.table("WORKER", "ADDRESS", "PARTITIONS", "STATE")
		for _, w := range cluster.Workers {
			t.row(w.ID, w.Address, w.Partitions, describeWorker(w, cluster.Leader))
		}
		t.flush()
	})
}

func describeWorker(w api.WorkerStatus, leader string) string {
	var states []string
	if w.ID == leader {
		states = append(states, "leader")
	}
	if w.Draining {
		states = append(states, "draining")
	}
	if w.Unreachable {
		states = append(states, "unreachable")
	}
	return cmp.Or(strings.Join(states, ", "), "working")
}

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "drain WORKER",
		Short:             "Move a worker's partitions to the others",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeWorkerIDs,
	}
	undo := cmd.Flags().Bool("undo", false, "let the worker take partitions again")
	timeout := timeoutFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		id := args[0]
		if *undo {
			if err := c.worker.Undrain(ctx, id); err != nil {
				return err
			}
			return c.done("Worker %s takes partitions again", id)
		}
		if err := c.worker.Drain(ctx, id); err != nil {
			return err
		}
		if err := c.await(ctx, *timeout, func() (string, error) { return pendingDrain(ctx, c, id) }); err != nil {
			return err
		}
		return c.done("Worker %s holds no partitions", id)
	})
}

func completeWorkerIDs(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	for _, w := range complete(cmd, (*client.Client).Cluster).Workers {
		ids = append(ids, w.ID)
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// pendingDrain says what a worker still holds, or returns "" if it is empty.
func pendingDrain(ctx context.Context, c *invocation, id string) (string, error) {
	cluster, err := c.worker.Cluster(ctx)
	for _, w := range cluster.Workers {
		if w.ID == id && w.Partitions > 0 {
			return fmt.Sprintf("worker %s still holds %d partitions", id, w.Partitions), nil
		}
	}
	return "", err
}

func newRebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance [NAME]",
		Short: "Even out the measured load of one connector, or of all",
		Args:  cobra.MaximumNArgs(1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the moves and make none")
	allowVariables(cmd, "dry-run")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) (err error) {
		var result api.Rebalance
		if len(args) > 0 {
			result, err = c.worker.RebalanceConnector(ctx, args[0], *dryRun)
		} else {
			result, err = c.worker.RebalanceCluster(ctx, *dryRun)
		}
		if err != nil {
			return err
		}
		return c.show(result, func() { printRebalance(c.output, result) })
	})
}

func printRebalance(o output, result api.Rebalance) {
	if len(result.Moves) == 0 {
		o.printf("No move would make the load more even")
		return
	}
	t := o.table("CONNECTOR", "TOPIC", "PARTITION", "FROM", "TO", "LOAD")
	for _, m := range result.Moves {
		t.row(m.Connector, m.Topic, m.Partition, m.From, m.To, humanize.IBytes(uint64(m.BytesPerSecond))+"/s")
	}
	t.flush()
	if result.DryRun {
		o.printf("This was a dry run: nothing has moved")
	}
}
