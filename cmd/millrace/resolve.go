package main

import (
	"context"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"millrace/worker"
)

func newResolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resolve NAME [BATCH]", Short: "Show the batches in doubt, or decide on them", Args: cobra.RangeArgs(1, 2),
		Long: `Show the batches in doubt with SQL that helps to decide, or give the decision:

  resend          send again with the same token; safe if the table still remembers it
  resend-as-new   send with a new token; for rows that are not in the table
  assume-landed   send nothing; for rows that are in the table`,
	}
	action := cmd.Flags().String("action", "", "resend, resend-as-new or assume-landed")
	all := cmd.Flags().Bool("all", false, "decide on every batch in doubt")
	only := cmd.Flags().String("table", "", "decide only on the blocks for this table, or the one with this token")
	_ = cmd.RegisterFlagCompletionFunc("action", cobra.FixedCompletions([]string{"resend", "resend-as-new", "assume-landed"}, cobra.ShellCompDirectiveNoFileComp))
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		name, ids := args[0], args[1:]
		if (*action != "") != (*all || len(ids) > 0) || *all && len(ids) > 0 {
			return exitf(exitUsage, "to decide, give --action and either a batch or --all")
		}
		batches, err := get[[]worker.BatchStatus](ctx, c, pathOf("connectors", name, "batches"))
		if err != nil {
			return err
		}
		batches = slices.DeleteFunc(batches, func(b worker.BatchStatus) bool { return b.State != "in-doubt" })
		if *action == "" {
			return showDoubts(c, name, batches)
		}
		for _, b := range batches {
			if *all {
				ids = append(ids, b.ID)
			}
		}
		for _, id := range ids {
			if err := c.order(ctx, http.MethodPost, pathOf("connectors", name, "batches", id, "resolve"), map[string]string{"action": *action, "table": *only}); err != nil {
				return err
			}
			c.note("Batch %s: %s", id, *action)
		}
		return c.done("Batches decided on: %d", len(ids))
	})
}

func showDoubts(c *client, name string, batches []worker.BatchStatus) error {
	return c.show(batches, func() {
		if len(batches) == 0 {
			c.say("%s has no batch in doubt", name)
		}
		for _, b := range batches {
			c.say("Batch %s", b.ID)
			for _, r := range b.Ranges {
				c.say("  topic %s, partition %d, offsets %d to %d", r.Topic, r.Partition, r.From, r.To-1)
			}
			for _, block := range b.Blocks {
				if block.Doubt != "" {
					c.say("  table %s, token %s: %s", block.Table, block.Token, block.Doubt)
				}
				for _, sql := range block.SQL {
					c.say("    %s", sql)
				}
			}
			c.say("To decide: millrace resolve %s %s --action resend, resend-as-new or assume-landed", name, b.ID)
		}
	})
}
