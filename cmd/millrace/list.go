package main

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"millrace/worker/api"
)

// listedConnector is what `list --json` prints of a connector, which is less than the API gives.
type listedConnector struct {
	Status api.Status `json:"status"`
	Info   listedInfo `json:"info"`
}

type listedInfo struct {
	Config map[string]string `json:"config"`
}

func newListCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "list", Short: "List the connectors", Args: cobra.NoArgs}, listConnectors)
}

func listConnectors(ctx context.Context, c *invocation, _ []string) error {
	all, err := c.worker.Connectors(ctx)
	if err != nil {
		return err
	}
	listed := map[string]listedConnector{}
	for name, connector := range all {
		info := listedInfo{Config: connector.Info.Config}
		listed[name] = listedConnector{Status: connector.Status.WithVersion(""), Info: info}
	}
	return c.show(listed, func() {
		t := c.table("CONNECTOR", "STATE", "TASKS", "TOPICS", "PROBLEM")
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			connector := listed[name]
			overall := overallState(connector.Status)
			topics := cmp.Or(connector.Info.Config["topics"], connector.Info.Config["topics.regex"])
			t.row(name, overall.State, len(connector.Status.Tasks), topics, shorten(overall.Trace, 80))
		}
		t.flush()
	})
}
