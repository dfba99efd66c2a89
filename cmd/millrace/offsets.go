package main

import (
	"context"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/topic"
	"millrace/worker/api"
)

// offsetSetting matches TOPIC:PARTITION=OFFSET.
var offsetSetting = regexp.MustCompile(`^\s*([^:\s]+):(\d+)=(\d+)\s*$`)

func newOffsetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets NAME",
		Short: "Show a connector's offsets, or change those of a stopped one",
		Long:  "Show the next offset of each partition, or change them. Rows load again after a rewind.",
		Args:  cobra.ExactArgs(1),
	}
	settings := cmd.Flags().StringSlice("set", nil, "set offsets, as TOPIC:PARTITION=OFFSET")
	toTime := cmd.Flags().String("to-time", "", "move every partition to an RFC 3339 time")
	reset := cmd.Flags().Bool("reset", false, "forget all offsets, so that start.from applies again")
	cmd.MarkFlagsMutuallyExclusive("set", "to-time", "reset")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, args []string) (err error) {
		name := args[0]
		switch {
		case *reset:
			err = c.worker.ResetOffsets(ctx, name)
		case cmd.Flags().Changed("to-time"):
			err = moveToTime(ctx, c, name, *toTime)
		case cmd.Flags().Changed("set"):
			err = setOffsets(ctx, c, name, *settings)
		}
		if err != nil {
			return err
		}
		return showOffsets(ctx, c, name)
	})
}

func showOffsets(ctx context.Context, c *invocation, name string) error {
	offsets, err := c.worker.Offsets(ctx, name)
	if err != nil {
		return err
	}
	return c.show(offsets, func() {
		t := c.table("TOPIC", "PARTITION", "OFFSET")
		for _, entry := range offsets.Offsets {
			if parsed, err := entry.Parse(); err == nil && parsed.Offset != nil {
				t.row(parsed.Partition.Topic, parsed.Partition.Number, *parsed.Offset)
			}
		}
		t.flush()
	})
}

func setOffsets(ctx context.Context, c *invocation, name string, settings []string) error {
	entries := []api.OffsetEntry{}
	for _, setting := range settings {
		entry, ok := parseOffsetSetting(setting)
		if !ok {
			return exitf(exitUsage, "--set %q is not TOPIC:PARTITION=OFFSET, such as events:0=1500", setting)
		}
		entries = append(entries, entry)
	}
	return c.worker.AlterOffsets(ctx, name, entries)
}

func parseOffsetSetting(setting string) (api.OffsetEntry, bool) {
	parts := offsetSetting.FindStringSubmatch(setting)
	if parts == nil {
		return api.OffsetEntry{}, false
	}
	number, numberErr := strconv.ParseInt(parts[2], 10, 32)
	offset, offsetErr := strconv.ParseInt(parts[3], 10, 64)
	p := topic.Partition{Topic: parts[1], Number: int32(number)}
	return api.OffsetAt(p, offset), numberErr == nil && offsetErr == nil
}

func moveToTime(ctx context.Context, c *invocation, name, text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return exitf(exitUsage, "--to-time %q is not a time with its zone, such as 2026-01-31T12:00:00Z", text)
	}
	partitions, err := c.worker.Partitions(ctx, name)
	if err != nil {
		return err
	}
	if len(partitions) == 0 {
		return exitf(exitRefused, "%s has no offsets to move; give it start.from=%s", name, text)
	}
	var entries []api.OffsetEntry
	for _, p := range partitions {
		entries = append(entries, api.OffsetAtTime(topic.Partition{Topic: p.Topic, Number: p.Partition}, at))
	}
	return c.worker.AlterOffsets(ctx, name, entries)
}
