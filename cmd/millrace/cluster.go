package main

import (
	"cmp"
	"context"
	"strings"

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
