package discovery

import (
	"context"
	"fmt"
	"maps"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// earlierOffsets holds where earlier loaders of the same partitions have got to. For a partition that is in
// several of the maps, the first one counts.
type earlierOffsets struct {
	// inherited are the offsets of the connector that start.from names.
	inherited map[topic.Partition]int64
	// oldSink are the offsets in the state table of the Kafka Connect sink that this connector replaces.
	oldSink map[topic.Partition]int64
	// committed are the offsets of the consumer group.
	committed map[topic.Partition]int64
}

// startOffsets returns where the partitions without an offset start, and a phrase for the log that says why.
func (r round) startOffsets(
	ctx context.Context, missing, active assign.Set,
) (starts map[topic.Partition]int64, origin string, err error) {
	if len(missing) == 0 {
		return nil, "", nil
	}
	earlier, err := r.findEarlierOffsets(ctx, missing, active)
	if err != nil {
		return nil, "", err
	}
	from, origin := r.fallbackStart(earlier)
	if starts, err = r.client.Offsets(ctx, missing, from); err != nil {
		return nil, "", err
	}
	maps.Copy(starts, earlier.committed)
	maps.Copy(starts, earlier.oldSink)
	maps.Copy(starts, earlier.inherited)
	return starts, origin, nil
}

func (r round) findEarlierOffsets(ctx context.Context, missing, active assign.Set) (earlier earlierOffsets, err error) {
	config := r.connector.Config
	ledger := r.ledger
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	if !ledger.Started {
		// While a Kafka engine table still loads these topics, any start offset would soon be out of date.
		if err := server.CheckKafkaEngines(ctx, config.Targets(missing)); err != nil {
			return earlier, err
		}
	}
	group, err := r.client.Group(ctx, missing)
	if err != nil {
		return earlier, err
	}
	earlier.committed, err = group.Start(kafka.CommitMetadata{Cluster: r.state.Identity.ID, Resets: ledger.Resets})
	if err != nil {
		return earlier, err
	}
	// After a reset the operator wants rows to load again, so the old sink's offsets are ignored. Setting some
	// offsets before the first start also counts as a reset, but does not mean that.
	setBeforeFirstStart := len(ledger.Active) == 0 && len(ledger.Parked) > 0
	if ledger.Resets == 0 || setBeforeFirstStart {
		if earlier.oldSink, err = config.SinkOffsets(ctx, server, group, missing, active); err != nil {
			return earlier, err
		}
	}
	if config.StartConnector != "" && !ledger.Started {
		earlier.inherited, err = r.inheritedOffsets(missing)
	}
	return earlier, err
}

// fallbackStart returns where the partitions start that have no earlier offset, as kafka.Client.Offsets takes
// it. start.from applies only to a first start with no earlier offsets at all. In every other case, such a
// partition was created after loading began, and all its records are wanted.
func (r round) fallbackStart(earlier earlierOffsets) (from int64, origin string) {
	const orBeginning = ", or else at their beginning"
	config := r.connector.Config
	switch {
	case len(earlier.inherited) > 0:
		origin = fmt.Sprintf("from %d offsets of connector %s", len(earlier.inherited), config.StartConnector)
		return kafka.Earliest, origin + orBeginning
	case len(earlier.oldSink) > 0:
		origin = fmt.Sprintf("from %d offsets in the old sink's table %s, or else from group %s",
			len(earlier.oldSink), config.StateTable, config.Kafka.Group)
		return kafka.Earliest, origin + orBeginning
	case len(earlier.committed) > 0:
		origin = fmt.Sprintf("from the %d offsets of group %s", len(earlier.committed), config.Kafka.Group)
		return kafka.Earliest, origin + orBeginning
	case r.ledger.Started || config.StartFrom == kafka.Earliest:
		return kafka.Earliest, "at their beginning"
	case config.StartFrom == kafka.Latest:
		return kafka.Latest, "at their end, by start.from"
	}
	return config.StartFrom, "at " + time.UnixMilli(config.StartFrom).UTC().Format(time.RFC3339) + ", by start.from"
}

// inheritedOffsets returns the offsets of the connector that start.from names. They were copied when the config
// was stored, so this matters only after the connector's offsets have been reset.
func (r round) inheritedOffsets(partitions assign.Set) (map[topic.Partition]int64, error) {
	previous := r.connector.Config.StartConnector
	ledger := r.state.Ledgers[previous]
	holders := ledger.Holders()
	inherited := map[topic.Partition]int64{}
	for _, p := range partitions {
		if _, held := holders[p]; held {
			return nil, fault.Setupf("start.from names connector %s, which is loading %s; stop it, or change start.from",
				previous, p)
		}
		if checkpoint, ok := ledger.Parked[p]; ok && checkpoint.TopicID == r.topicIDs[p.Topic] {
			inherited[p] = checkpoint.Offset
		}
	}
	return inherited, nil
}

// inheritEpochs gives each inherited offset the leader epoch that the previous connector saw, so that a
// truncation of the log since then is noticed.
func inheritEpochs(checkpoints, inherited coordinator.Checkpoints) {
	for p, theirs := range inherited {
		own, ok := checkpoints[p]
		samePlace := ok && own.Offset == theirs.Offset && own.TopicID == theirs.TopicID
		if samePlace && theirs.Epoch != topic.NoEpoch {
			own.Epoch = theirs.Epoch
			checkpoints[p] = own
		}
	}
}
