package main

import (
	"context"

	"github.com/spf13/cobra"

	"millrace/worker/audit"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit NAME",
		Short: "Compare a connector's topics with its tables, offset by offset",
		Args:  cobra.ExactArgs(1),
	}
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) error {
		name := args[0]
		report, err := c.worker.Audit(ctx, name, func(interim audit.Report) {
			c.note("Checked %d of %d offsets", interim.Checked, interim.Total)
		})
		if err != nil {
			return err
		}
		if err := c.show(report, func() { printAudit(c.output, report) }); err != nil {
			return err
		}
		if !report.OK {
			return exitf(exitFinding, "the tables of %s differ from its topics", name)
		}
		return nil
	})
}

func printAudit(o output, report audit.Report) {
	o.printf("%d records should give %d rows (%d filtered, %d blank, %d dead letters)",
		report.Records, report.Rows, report.Filtered, report.Blank, report.DeadLetters)
	if report.OK {
		o.printf("Each row is in its table once")
		return
	}
	t := o.table("FINDING", "ROWS", "TABLE", "TOPIC", "PARTITION", "FIRST", "LAST")
	addRanges := func(finding string, ranges []audit.Mismatch) {
		for _, r := range ranges {
			t.row(finding, r.Rows, r.Table, r.Topic, r.Partition, r.From, r.To-1)
		}
	}
	addRanges("missing", report.Missing)
	addRanges("doubled", report.Doubled)
	addRanges("unexpected", report.Unexpected)
	t.flush()
	if report.Truncated {
		o.printf("More is wrong than is listed")
	}
}
