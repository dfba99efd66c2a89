package main

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/spf13/cobra"

	"millrace/worker/audit"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit NAME", Short: "Compare a connector's topics with its tables, offset by offset", Args: cobra.ExactArgs(1)}
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		report, err := runAudit(ctx, c, args[0])
		if err != nil {
			return err
		}
		if err = c.show(report, func() { printAudit(c.output, report) }); err == nil && !report.OK {
			return exitf(exitFinding, "the tables of %s differ from its topics", args[0])
		}
		return err
	})
}

func runAudit(ctx context.Context, c *client, name string) (audit.Report, error) {
	c.http.Timeout = 0 // it takes as long as the topic is large
	response, err := c.send(ctx, http.MethodPost, pathOf("connectors", name, "audit")+"?progress", nil)
	if err != nil {
		return audit.Report{}, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line struct {
			audit.Report
			refusal
		}
		switch err := lines.Decode(&line); {
		case err != nil:
			return line.Report, exitf(exitUnavailable, "the audit broke off (%w); run it again", err)
		case line.Code != 0:
			return line.Report, &line.refusal
		case line.Done:
			return line.Report, nil
		}
		c.note("Checked %d of %d offsets", line.Checked, line.Total)
	}
}

func printAudit(o output, r audit.Report) {
	o.say("%d records should give %d rows (%d filtered, %d blank, %d dead letters)", r.Records, r.Rows, r.Filtered, r.Blank, r.DeadLetters)
	if r.OK {
		o.say("Each row is in its table once")
		return
	}
	var rows [][]any
	for i, ranges := range [][]audit.Range{r.Missing, r.Doubled, r.Unexpected} {
		for _, g := range ranges {
			rows = append(rows, []any{[]string{"missing", "doubled", "unexpected"}[i], g.Rows, g.Table, g.Topic, g.Partition, g.From, g.To - 1})
		}
	}
	table(o, []string{"FINDING", "ROWS", "TABLE", "TOPIC", "PARTITION", "FIRST", "LAST"}, rows, func(row []any) []any { return row })
	if r.Truncated {
		o.say("More is wrong than is listed")
	}
}
