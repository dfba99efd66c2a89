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

// SinkOffsets returns the next offset to load according to the official sink's state table, for the
// partitions in which that is ahead of the group's commit. The sink commits about once a minute, but records each
// batch in that table. active holds all of the connector's partitions.
func (c *Config) SinkOffsets(
	ctx context.Context, server *clickhouse.Client, group kafka.Group, partitions, active []topic.Partition,
) (map[topic.Partition]int64, error) {
	if c.StateTable == "" {
		return nil, nil
	}
	table := dbname.Table{Database: c.ClickHouse.Database, Name: c.StateTable}
	state, err := server.SinkState(ctx, table)
	if err != nil {
		return nil, err
	}
	partitionsByKey := map[string]int{}
	for _, p := range active {
		partitionsByKey[c.stateKey(p)]++
	}
	ahead := map[topic.Partition]int64{}
	var doubts []string
	for _, p := range partitions {
		batch, recorded := state[c.stateKey(p)]
		commit := group.Commits[p]
		committedByMillrace := commit.Metadata.Cluster != ""
		switch {
		case !recorded, commit.Offset > batch.Last, committedByMillrace:
		case partitionsByKey[c.stateKey(p)] > 1:
			doubts = append(doubts, fmt.Sprintf("offsets %d to %d may be those of %s, "+
				"or of another topic that is routed to the same name", batch.First, batch.Last, p))
		case !batch.Confirmed:
			doubts = append(doubts, fmt.Sprintf("offsets %d to %d of %s may or may not have landed",
				batch.First, batch.Last, p))
		default:
			ahead[p] = batch.Last + 1
		}
	}
	if len(doubts) > 0 {
		return nil, fault.Setupf("the old sink's state in %s leaves %d partitions in doubt: %s. "+
			"Let the old sink run until it has committed them, and stop it again. "+
			"Or see what the table holds, then stop this connector, set the offsets of those partitions, and resume it",
			table, len(doubts), strings.Join(doubts[:min(len(doubts), 10)], "; "))
	}
	return ahead, nil
}

// stateKey returns a partition's key in the sink's state table. It has the topic's name after any router, including
// the part that topic.split takes for the database.
func (c *Config) stateKey(p topic.Partition) string {
	routed := c.Mapper.Route(p.Topic)
	if split := c.Mapping.TopicSplit; split != "" {
		routed.Name = routed.Database + split + routed.Name
	}
	return fmt.Sprintf("%s-%d", routed.Name, p.Number)
}
