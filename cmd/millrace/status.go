package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/retry"
	"millrace/worker"
)

const watchTime = 2 * time.Second

// connectorCommand is a client command whose first argument is a connector's name.
func connectorCommand(cmd *cobra.Command, run func(context.Context, *client, []string) error) *cobra.Command {
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 || strings.Contains(cmd.Use, "NAME...") {
			names = complete[[]string](cmd, "/connectors")
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return clientCommand(cmd, run)
}

// complete asks a worker for a shell's completion, which has no way to show an error.
func complete[T any](cmd *cobra.Command, path string) (reply T) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	_ = readVariables(cmd.Flags())
	if c, err := newClient(cmd); err == nil {
		reply, _ = get[T](ctx, c, path)
	}
	return reply
}

// listed is one connector of the expanded list.
type listed struct {
	Status worker.Status `json:"status"`
	Info   struct {
		Config map[string]string `json:"config"`
	} `json:"info"`
}

func (c *client) connectors(ctx context.Context) (map[string]listed, error) {
	return get[map[string]listed](ctx, c, "/connectors?expand=status&expand=info")
}

func (c *client) status(ctx context.Context, name string) (worker.Status, error) {
	return get[worker.Status](ctx, c, pathOf("connectors", name, "status"))
}

// overall is the connector's standing, or that of a task which is worse off.
func overall(status worker.Status) worker.Standing {
	worst := status.Connector
	for _, task := range status.Tasks {
		if worst.State != worker.Failed && task.State == worker.Failed {
			worst = task.Standing
		}
		worst.Trace = cmp.Or(worst.Trace, task.Trace)
	}
	return worst
}

func newListCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "list", Short: "List the connectors", Args: cobra.NoArgs}, list)
}

func list(ctx context.Context, c *client, _ []string) error {
	all, err := c.connectors(ctx)
	if err != nil {
		return err
	}
	return c.show(all, func() {
		table(c.output, []string{"CONNECTOR", "STATE", "TASKS", "TOPICS", "TROUBLE"}, slices.Sorted(maps.Keys(all)), func(name string) []any {
			standing, config := overall(all[name].Status), all[name].Info.Config
			return []any{name, standing.State, len(all[name].Status.Tasks), cmp.Or(config["topics"], config["topics.regex"]), shorten(standing.Trace, 80)}
		})
	})
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return text
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status NAME", Short: "Show a connector's state, lag and troubles", Args: cobra.ExactArgs(1)}
	watch := cmd.Flags().Bool("watch", false, "show it again whenever it changes, until Ctrl-C")
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if *watch {
			return watchStatus(ctx, c, args[0])
		}
		state, err := showStatus(ctx, c, args[0])
		if err == nil && state == worker.Failed {
			return exitf(exitFinding, "%s has failed", args[0])
		}
		return err
	})
}

func showStatus(ctx context.Context, c *client, name string) (worker.State, error) {
	status, err := c.status(ctx, name)
	if err != nil {
		return "", err
	}
	// The status is worth showing even when etcd is away and the partitions are unknown.
	partitions, err := get[[]worker.PartitionStatus](ctx, c, pathOf("connectors", name, "partitions"))
	result := struct {
		worker.Status
		Partitions []worker.PartitionStatus `json:"partitions"`
	}{status, partitions}
	return overall(status).State, cmp.Or(err, c.show(result, func() {
		c.say("%s is %s", name, overall(status).State)
		troubles := []string{status.Connector.Trace}
		for _, task := range status.Tasks {
			troubles = append(troubles, task.Trace)
		}
		if len(partitions) > 0 {
			table(c.output, []string{"TOPIC", "PARTITION", "WORKER", "OFFSET", "LAG", "STATE"}, partitions, func(p worker.PartitionStatus) []any {
				lag := "?"
				if p.Lag != nil {
					lag = fmt.Sprint(*p.Lag)
				}
				troubles = append(troubles, p.Error)
				return []any{p.Topic, p.Partition, cmp.Or(p.Worker, "-"), p.Offset, lag, p.State}
			})
		}
		for i, trouble := range troubles {
			if trouble != "" && !slices.ContainsFunc(troubles[:i], func(said string) bool { return strings.HasSuffix(said, trouble) }) {
				c.say("\n%s", trouble)
			}
		}
	}))
}

// watchStatus outlasts a worker's restart, once it has had one answer.
func watchStatus(ctx context.Context, c *client, name string) error {
	for last := ""; ; {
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
		_ = retry.Sleep(ctx, watchTime)
	}
}
