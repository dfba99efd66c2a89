package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/worker/preview"
)

func newPreviewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preview [NAME] [-f FILE]",
		Short: "Show the rows that a connector or a file would give; writes nothing",
		Args:  cobra.MaximumNArgs(1),
	}
	file := cmd.Flags().StringP("file", "f", "", "a connector's file, or - for stdin")
	limit := cmd.Flags().Int("limit", 10, "how many of the newest records to read")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, names []string) error {
		config, err := configToPreview(ctx, c, names, *file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		stop := c.progress("Reading records")
		result, err := c.worker.Preview(ctx, config, *limit)
		stop()
		if err != nil {
			return err
		}
		if err := c.show(result, func() { printPreview(c.output, result) }); err != nil {
			return err
		}
		if len(result.Errors) > 0 || len(result.Problems) > 0 {
			return exitf(exitFinding, "not all of this would load")
		}
		return nil
	})
}

// configToPreview returns the config of a stored connector, or of the one connector that a file and a name select.
func configToPreview(
	ctx context.Context, c *invocation, names []string, file string, stdin io.Reader,
) (map[string]string, error) {
	switch {
	case file == "" && len(names) == 0:
		return nil, exitf(exitUsage, "name a connector, or a file with -f")
	case file == "":
		return c.worker.Config(ctx, names[0])
	}
	entries, err := readEntries([]string{file}, stdin)
	if err != nil {
		return nil, err
	}
	var configs []map[string]string
	for _, e := range entries {
		if f, ok := e.resource.(*connectorFile); ok && (len(names) == 0 || names[0] == f.Name) {
			configs = append(configs, f.Config)
		}
	}
	if len(configs) != 1 {
		return nil, exitf(exitUsage, "name one of the connectors in %s", file)
	}
	return configs[0], nil
}

func summarizePreview(r preview.Result) string {
	text := fmt.Sprintf("%d records sampled: %d rows, %d bad, %d filtered, %d blank",
		r.Sampled, len(r.Rows), len(r.Errors), r.Filtered, r.Blank)
	if r.Overflows > 0 {
		text += fmt.Sprintf("; %d values are out of range, and clamped or null", r.Overflows)
	}
	if len(r.Ignored) > 0 {
		text += "; no column takes " + strings.Join(slices.Sorted(maps.Keys(r.Ignored)), ", ")
	}
	return text
}

func describeError(e preview.Error) string {
	return fmt.Sprintf("topic %s partition %d offset %d: %s", e.Topic, e.Partition, e.Offset, e.Error)
}

func printPreview(o output, r preview.Result) {
	if len(r.Rows) > 0 {
		t := o.table("TOPIC", "PARTITION", "OFFSET", "TABLE", "ROW")
		for _, row := range r.Rows {
			t.row(row.Topic, row.Partition, row.Offset, row.Table, string(row.Row))
		}
		t.flush()
	}
	for _, e := range r.Errors {
		o.printf("! %s", describeError(e))
	}
	for _, problem := range r.Problems {
		o.printf("! %s", problem)
	}
	if r.CreateTable != "" {
		o.printf("\nA table to start from:\n\n%s\n", r.CreateTable)
	}
	o.printf("%s", summarizePreview(r))
}
