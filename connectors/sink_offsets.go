package connectors

import (
	"context"
	"fmt"
	"strings"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// Targets returns the table of each partition's topic, unless its messages choose their own.
func (c *Config) Targets(partitions []topic.Partition) map[string]dbname.Table {
	targets := map[string]dbname.Table{}
	for _, p := range partitions {
		if _, done := targets[p.Topic]; !done {
			if name, ok := c.Mapper.Target(p.Topic); ok {
				targets[p.Topic] = name
			}
		}
	}
	return targets
}

// SinkOffsets returns where the official sink got to, for those of the partitions in which that is past
// the group's commit. The sink commits about once a minute, but notes each batch in its state table.
// active holds all of the connector's partitions.
func (c *Config) SinkOffsets(ctx context.Context, server *clickhouse.Client, group kafka.Group, partitions, active []topic.Partition) (map[topic.Partition]int64, error) {
	if c.StateTable == "" {
		return nil, nil
	}
	table := dbname.Table{Database: c.ClickHouse.Database, Name: c.StateTable}
	state, err := server.SinkState(ctx, table)
	if err != nil {
		return nil, err
	}
	sharers := map[string]int{}
	for _, p := range active {
		sharers[c.stateKey(p)]++
	}
	ahead := map[topic.Partition]int64{}
	var doubts []string
	for _, p := range partitions {
		last, noted := state[c.stateKey(p)]
		switch commit := group.Commits[p]; {
		case !noted, commit.Offset > last.Last, commit.Metadata.Cluster != "":
		case sharers[c.stateKey(p)] > 1:
			doubts = append(doubts, fmt.Sprintf("offsets %d to %d may be those of %s, or of another topic that is routed to the same name", last.First, last.Last, p))
		case !last.Confirmed:
			doubts = append(doubts, fmt.Sprintf("offsets %d to %d of %s may or may not have landed", last.First, last.Last, p))
		default:
			ahead[p] = last.Last + 1
		}
	}
	if len(doubts) > 0 {
		return nil, fault.Setupf("the old sink's state in %s leaves %d partitions in doubt: %s. Let the old sink run until it has committed them, "+
			"and stop it again. Or see what the table holds, then stop this connector, set the offsets of those partitions, and resume it",
			table, len(doubts), strings.Join(doubts[:min(len(doubts), 10)], "; "))
	}
	return ahead, nil
}

// stateKey names a partition as the sink does: by its topic after any router, and with the database if it splits names.
func (c *Config) stateKey(p topic.Partition) string {
	routed := c.Mapper.Route(p.Topic)
	if split := c.Mapping.TopicSplit; split != "" {
		routed.Name = routed.Database + split + routed.Name
	}
	return fmt.Sprintf("%s-%d", routed.Name, p.Number)
}
