package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/task"
)

// discover lists a connector's partitions in its ledger, and gives each new one its start offset.
func (w *Worker) discover(ctx context.Context, state *coordinator.State, name string, client *kafka.Client) error {
	l, seen := w.locals.get(state, name), state.Ledgers[name]
	if l.err != nil {
		return l.err
	}
	topics, err := l.config.FindTopics(ctx, client)
	if err != nil {
		return err
	}
	ids := map[string]string{}
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
	}
	if err := connectors.CheckPartitions(len(partitionsOf(topics))); err != nil {
		return fault.Setupf("%w", err)
	}
	admitted, err := w.admitTopics(ctx, state, l, client, topics)
	if err != nil {
		return err
	}
	admitted.holdRepartitioned(l.config, seen)
	active := partitionsOf(admitted.topics)
	if lacking := seen.Lacks(active); len(lacking) > 0 || !seen.Started || seen.GroupCommits == nil || !slices.Equal(active, seen.Active) {
		starts, origin, err := startOffsets(ctx, client, l.config, state, lacking, active, ids)
		if err != nil {
			return err
		}
		positions, err := positionsAt(ctx, client, starts)
		if err != nil {
			return err
		}
		if !seen.Started {
			inheritEpochs(positions, state.Ledgers[l.config.StartConnector].Parked)
		}
		added := 0
		err = w.cluster.EditLedger(ctx, name, func(connector coordinator.Connector, ledger *coordinator.Ledger) error {
			lacking, added = ledger.Lacks(active), 0
			stale := slices.ContainsFunc(lacking, func(p topic.Partition) bool { _, ok := starts[p]; return !ok })
			done := len(lacking) == 0 && ledger.Started && ledger.GroupCommits != nil && slices.Equal(active, ledger.Active)
			// Another connector may have taken a topic over from one that has been stopped meanwhile.
			ended := connector.Target != coordinator.Running && connector.Target != coordinator.Paused
			if stale || done || ended || ledger.Resets != seen.Resets || !maps.Equal(connector.Config, l.stored) {
				return coordinator.ErrUnchanged
			}
			ledger.TrackGroupCommits(l.config.Kafka.Group)
			for _, p := range lacking {
				ledger.Start(p, positions[p])
			}
			ledger.Active, ledger.Started, added = active, true, len(lacking)
			return nil
		})
		if err != nil {
			return err
		}
		if added > 0 {
			l.meter.LogEvent(task.EventState, fmt.Sprintf("%d new partitions start %s", added, origin))
		}
	}
	if !seen.Started || seen.Replay != nil {
		if err := w.shareReplayed(ctx, state, l.config, client); err != nil {
			return err
		}
	}
	for _, topic := range l.config.Topics {
		if _, exists := ids[topic]; !exists {
			return fault.Setupf("topic %s does not exist; create it, or take it out of the config", topic)
		}
	}
	return admitted.waiting
}

// startOffsets returns where partitions without an offset start, and says in words why.
func startOffsets(ctx context.Context, client *kafka.Client, config *connectors.Config, state *coordinator.State, set, active assign.Set, topicIDs map[string]string) (map[topic.Partition]int64, string, error) {
	if len(set) == 0 {
		return nil, "", nil
	}
	ledger, partitions := state.Ledgers[config.Name], toKafka(set)
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	// Offsets that are fixed while the old pipeline runs would be stale when it ends.
	if !ledger.Started {
		if err := server.CheckKafkaEngines(ctx, config.Targets(partitions)); err != nil {
			return nil, "", err
		}
	}
	group, err := client.Group(ctx, partitions)
	if err != nil {
		return nil, "", err
	}
	committed, err := group.Start(kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets})
	if err != nil {
		return nil, "", err
	}
	var noted map[topic.Partition]int64
	// A reset asks for rows again, unless it only set some offsets before the first start.
	if ledger.Resets == 0 || len(ledger.Active) == 0 && len(ledger.Parked) > 0 {
		if noted, err = config.SinkOffsets(ctx, server, group, partitions, toKafka(active)); err != nil {
			return nil, "", err
		}
	}
	var inherited map[topic.Partition]int64
	if config.StartConnector != "" && !ledger.Started {
		if inherited, err = inheritedOffsets(state, config.StartConnector, partitions, topicIDs); err != nil {
			return nil, "", err
		}
	}
	from, origin := kafka.Earliest, "at their beginning"
	switch {
	case len(inherited) > 0:
		origin = fmt.Sprintf("from %d offsets of connector %s, or else at their beginning", len(inherited), config.StartConnector)
	case len(noted) > 0:
		origin = fmt.Sprintf("from %d offsets in the old sink's table %s, or else from group %s, or else at their beginning",
			len(noted), config.StateTable, config.Kafka.Group)
	case len(committed) > 0:
		// Those that the group lacks appeared after it last ran.
		origin = fmt.Sprintf("from the %d offsets of group %s, or else at their beginning", len(committed), config.Kafka.Group)
	case ledger.Started || config.StartFrom == kafka.Earliest:
	case config.StartFrom == kafka.Latest:
		from, origin = kafka.Latest, "at their end, by start.from"
	default:
		from, origin = config.StartFrom, "at "+time.UnixMilli(config.StartFrom).UTC().Format(time.RFC3339)+", by start.from"
	}
	starts, err := client.Offsets(ctx, partitions, from)
	if err != nil {
		return nil, "", err
	}
	maps.Copy(starts, committed)
	maps.Copy(starts, noted)
	maps.Copy(starts, inherited)
	return starts, origin, nil
}

func toKafka(set assign.Set) []topic.Partition {
	partitions := make([]topic.Partition, len(set))
	for i, p := range set {
		partitions[i] = p
	}
	return partitions
}

func partitionsOf(topics []kafka.Topic) assign.Set {
	var partitions []topic.Partition
	for _, topicInfo := range topics {
		for n := range topicInfo.Partitions {
			partitions = append(partitions, topic.Partition{Topic: topicInfo.Name, Number: n})
		}
	}
	return assign.NewSet(partitions...)
}
