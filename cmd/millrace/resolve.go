package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"millrace/worker/api"
	"millrace/worker/task"
)

func newResolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resolve NAME [BATCH]",
		Short: "Show the batches in doubt, or decide on them",
		Long: `Show the batches in doubt with what was found of them, or give the decision:

  resend          send again with the same token; safe if the table still remembers it
  resend-as-new   send with a new token; for rows that are not in the table
  assume-landed   send nothing; for rows that are in the table`,
		Args: cobra.RangeArgs(1, 2),
	}
	action := cmd.Flags().String("action", "", "resend, resend-as-new or assume-landed")
	all := cmd.Flags().Bool("all", false, "decide on every batch in doubt")
	onlyTable := cmd.Flags().String("table", "", "decide only on the blocks for this table, or the one with this token")
	actions := []string{"resend", "resend-as-new", "assume-landed"}
	_ = cmd.RegisterFlagCompletionFunc("action", cobra.FixedCompletions(actions, cobra.ShellCompDirectiveNoFileComp))
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		name, ids := args[0], args[1:]
		hasBatch := len(ids) > 0
		onlyShows := *action == "" && !*all && !hasBatch
		decides := *action != "" && *all != hasBatch
		if !onlyShows && !decides {
			return exitf(exitUsage, "to decide, give --action and either a batch or --all")
		}
		batches, err := c.worker.Batches(ctx, name)
		if err != nil {
			return err
		}
		inDoubt := slices.DeleteFunc(batches, func(b api.BatchStatus) bool { return b.State != api.BatchInDoubt })
		if onlyShows {
			return c.show(inDoubt, func() { printInDoubt(c.output, name, inDoubt) })
		}
		if *all {
			for _, b := range inDoubt {
				ids = append(ids, b.ID)
			}
		}
		decision := api.ResolveRequest{Action: task.Action(*action), Table: *onlyTable}
		for _, id := range ids {
			if err := c.worker.Resolve(ctx, name, id, decision); err != nil {
				return err
			}
			c.note("Batch %s: %s", id, *action)
		}
		return c.done("Batches decided on: %d", len(ids))
	})
}

func printInDoubt(o output, name string, batches []api.BatchStatus) {
	if len(batches) == 0 {
		o.printf("%s has no batch in doubt", name)
	}
	for _, b := range batches {
		o.printf("Batch %s", b.ID)
		for _, r := range b.Ranges {
			o.printf("  topic %s, partition %d, offsets %d to %d", r.Topic, r.Partition, r.From, r.To-1)
		}
		for _, block := range b.Blocks {
			if block.Doubt != "" {
				o.printf("  table %s, token %s: %s", cmp.Or(block.Only, block.Table), block.Token, block.Doubt)
			}
			if block.Summary != nil {
				printBlockSummary(o, block.Summary)
			}
			for _, sql := range block.SQL {
				o.printf("    %s", sql)
			}
		}
		o.printf("To decide: millrace resolve %s %s --action resend, resend-as-new or assume-landed", name, b.ID)
		o.printf("`millrace resolve --help` explains them. If a grant is missing, give it instead, and wait.")
	}
}

func printBlockSummary(o output, s *task.BlockSummary) {
	o.printf("  Rows: %d", s.Rows)
	for _, r := range s.Ranges {
		o.printf("  Topic %s, partition %d:", r.Topic, r.Partition)
		o.printf("    first: offset %d, %s %s", r.First.Offset, r.First.Time.Format(time.RFC3339), r.First.Value)
		o.printf("    last:  offset %d, %s %s", r.Last.Offset, r.Last.Time.Format(time.RFC3339), r.Last.Value)
	}
	for _, t := range s.Tables {
		o.printf("  Found in %s: %s, because %s", t.Table, t.Has, t.Evidence)
	}
	if s.Action != "" {
		o.printf("  This points to: %s", s.Action)
	}
	o.printf("  %s", s.Advice)
}
