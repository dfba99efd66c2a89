package main

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"millrace/worker"
)

// offsetList is Kafka Connect's shape of offsets.
type offsetList struct {
	Offsets []offsetItem `json:"offsets"`
}

type offsetItem struct {
	Partition struct {
		Topic  string `json:"kafka_topic"`
		Number int32  `json:"kafka_partition"`
	} `json:"partition"`
	Offset struct {
		Offset *int64 `json:"kafka_offset,omitempty"`
		Time   string `json:"timestamp,omitempty"`
	} `json:"offset"`
}

var offsetSetting = regexp.MustCompile(`^\s*([^:\s]+):(\d+)=(\d+)\s*$`)

func newOffsetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "offsets NAME", Short: "Show a connector's offsets, or change those of a stopped one", Args: cobra.ExactArgs(1),
		Long: "Show the next offset of each partition, or change them. Rows load again after a rewind.",
	}
	settings := cmd.Flags().StringSlice("set", nil, "set offsets, as TOPIC:PARTITION=OFFSET")
	at := cmd.Flags().String("to-time", "", "move every partition to an RFC 3339 time")
	reset := cmd.Flags().Bool("reset", false, "forget all offsets, so that start.from applies again")
	cmd.MarkFlagsMutuallyExclusive("set", "to-time", "reset")
	return connectorCommand(cmd, func(ctx context.Context, c *client, args []string) (err error) {
		path := pathOf("connectors", args[0], "offsets")
		var change offsetList
		switch {
		case *reset:
			err = c.order(ctx, http.MethodDelete, path, nil)
		case cmd.Flags().Changed("to-time"):
			change, err = offsetsAt(ctx, c, args[0], *at)
		case cmd.Flags().Changed("set"):
			change, err = parseOffsets(*settings)
		}
		if err == nil && change.Offsets != nil {
			err = c.order(ctx, http.MethodPatch, path, change)
		}
		if err != nil {
			return err
		}
		now, err := get[offsetList](ctx, c, path)
		if err != nil {
			return err
		}
		return c.show(now, func() {
			table(c.output, []string{"TOPIC", "PARTITION", "OFFSET"}, now.Offsets, func(o offsetItem) []any {
				return []any{o.Partition.Topic, o.Partition.Number, *o.Offset.Offset}
			})
		})
	})
}

func parseOffsets(settings []string) (offsetList, error) {
	list := offsetList{[]offsetItem{}}
	for _, setting := range settings {
		parts := append(offsetSetting.FindStringSubmatch(setting), "", "", "", "")
		number, numberErr := strconv.ParseInt(parts[2], 10, 32)
		offset, err := strconv.ParseInt(parts[3], 10, 64)
		if err != nil || numberErr != nil {
			return list, exitf(exitUsage, "--set %q is not TOPIC:PARTITION=OFFSET, such as events:0=1500", setting)
		}
		var item offsetItem
		item.Partition.Topic, item.Partition.Number, item.Offset.Offset = parts[1], int32(number), &offset
		list.Offsets = append(list.Offsets, item)
	}
	return list, nil
}

func offsetsAt(ctx context.Context, c *client, name, at string) (list offsetList, err error) {
	if _, err := time.Parse(time.RFC3339, at); err != nil {
		return list, exitf(exitUsage, "--to-time %q is not a time with its zone, such as 2026-01-31T12:00:00Z", at)
	}
	partitions, err := get[[]worker.PartitionStatus](ctx, c, pathOf("connectors", name, "partitions"))
	if err == nil && len(partitions) == 0 {
		return list, exitf(exitRefused, "%s has no offsets to move; give it start.from=%s", name, at)
	}
	for _, p := range partitions {
		var item offsetItem
		item.Partition.Topic, item.Partition.Number, item.Offset.Time = p.Topic, p.Partition, at
		list.Offsets = append(list.Offsets, item)
	}
	return list, err
}
