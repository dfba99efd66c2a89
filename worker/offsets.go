package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/task"
)

// kafkaTime bounds a request's dealings with Kafka.
const kafkaTime = 30 * time.Second

// Offsets returns the next offset to load of each partition that a connector has one for.
func (w *Worker) Offsets(ctx context.Context, name string) (coordinator.Checkpoints, error) {
	state, err := w.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	positions, _, err := w.progress(ctx, name)
	maps.DeleteFunc(positions, func(p topic.Partition, _ coordinator.Checkpoint) bool { return isReplay(state.Ledgers[name], p) })
	return positions, err
}

func isReplay(ledger coordinator.Ledger, p topic.Partition) bool {
	return ledger.Replay != nil && ledger.Replay.Partition() == p && !ledger.Active.Has(p)
}

// OffsetChange moves a partition to an offset, or to the first record at or after a time. With
// neither, the partition forgets its offset and starts again by start.from.
type OffsetChange struct {
	Partition topic.Partition
	Offset    *int64
	Time      *time.Time
}

// ResetOffsets makes a stopped connector forget all its offsets.
func (w *Worker) ResetOffsets(ctx context.Context, name string) error {
	return w.changeOffsets(ctx, name, func(ctx context.Context, config *connectors.Config, client *kafka.Client, ledger coordinator.Ledger) (coordinator.Checkpoints, []topic.Partition, error) {
		topics, err := config.FindTopics(ctx, client)
		forget := slices.DeleteFunc(ledger.Parked.Partitions(), func(p topic.Partition) bool { return isReplay(ledger, p) })
		return nil, slices.Concat(forget, partitionsOf(topics)), err
	})
}

// AlterOffsets changes some offsets of a stopped connector. After a rewind, the rows load again.
func (w *Worker) AlterOffsets(ctx context.Context, name string, changes []OffsetChange) error {
	return w.changeOffsets(ctx, name, func(ctx context.Context, config *connectors.Config, client *kafka.Client, _ coordinator.Ledger) (coordinator.Checkpoints, []topic.Partition, error) {
		var forget []topic.Partition
		moves := slices.DeleteFunc(slices.Clone(changes), func(c OffsetChange) bool {
			if c.Offset == nil && c.Time == nil {
				forget = append(forget, c.Partition)
			}
			return c.Offset == nil && c.Time == nil
		})
		set, err := locate(ctx, config, client, moves)
		return set, forget, err
	})
}

// locate turns changes into positions that the logs have.
func locate(ctx context.Context, config *connectors.Config, client *kafka.Client, changes []OffsetChange) (coordinator.Checkpoints, error) {
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	set, byTime := map[topic.Partition]int64{}, map[int64][]topic.Partition{}
	for _, c := range changes {
		i := slices.IndexFunc(topics, func(t kafka.Topic) bool { return t.Name == c.Partition.Topic })
		if i < 0 || c.Partition.Number >= topics[i].Partitions {
			return nil, api.Errorf(api.Invalid, "%s does not exist, or is not among the connector's topics", c.Partition)
		}
		if c.Offset != nil {
			set[c.Partition] = *c.Offset
		} else {
			millis := max(c.Time.UnixMilli(), 0)
			byTime[millis] = append(byTime[millis], c.Partition)
		}
	}
	for millis, partitions := range byTime {
		offsets, err := client.Offsets(ctx, partitions, millis)
		if err != nil {
			return nil, err
		}
		maps.Copy(set, offsets)
	}
	partitions := slices.Collect(maps.Keys(set))
	starts, err := client.Offsets(ctx, partitions, kafka.Earliest)
	ends, endsErr := client.Offsets(ctx, partitions, kafka.Latest)
	if err = errors.Join(err, endsErr); err != nil {
		return nil, err
	}
	for p, offset := range set {
		if offset < starts[p] || offset > ends[p] {
			return nil, api.Errorf(api.Invalid, "%s has no offset %d; give one from %d to %d", p, offset, starts[p], ends[p])
		}
	}
	return positionsAt(ctx, client, set)
}

// positionsAt makes offsets fit to be stored: with each goes what shows a later truncation, or a new topic.
func positionsAt(ctx context.Context, client *kafka.Client, offsets map[topic.Partition]int64) (coordinator.Checkpoints, error) {
	found, err := client.Positions(ctx, offsets)
	if err != nil {
		return nil, err
	}
	positions := coordinator.Checkpoints{}
	for p, at := range found {
		positions[p] = coordinator.Checkpoint{Position: topic.Position{Offset: at.Offset, TopicID: at.TopicID, Epoch: at.Epoch}}
	}
	return positions, nil
}

// offsetsEdit returns the positions to set and the partitions to forget.
type offsetsEdit func(context.Context, *connectors.Config, *kafka.Client, coordinator.Ledger) (coordinator.Checkpoints, []topic.Partition, error)

func (w *Worker) changeOffsets(ctx context.Context, name string, edit offsetsEdit) error {
	config, state, err := w.Config(ctx, name)
	if err != nil {
		return err
	}
	if err := mustBeStopped(state.Connectors[name], coordinator.Ledger{}); err != nil {
		return err
	}
	// A stop is answered at once, so it may still be settling.
	settling, cancel := context.WithTimeout(ctx, deleteTime)
	defer cancel()
	state, _ = w.cluster.Await(settling, func(s *coordinator.State) bool { return s.Ledgers[name].Settled() })
	ctx, cancel = context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	set, forget, err := edit(ctx, config, client, state.Ledgers[name])
	if err != nil {
		return unavailable(config, err)
	}
	stamp := kafka.CommitMetadata{Cluster: state.Identity.ID, Final: true}
	err = w.cluster.EditLedger(ctx, name, func(connector coordinator.Connector, ledger *coordinator.Ledger) error {
		for _, p := range forget {
			delete(ledger.Parked, p)
			ledger.Started = false
		}
		// A partition is active only while it has an offset.
		ledger.Active = slices.DeleteFunc(ledger.Active, func(p topic.Partition) bool { _, ok := ledger.Parked[p]; return !ok })
		ledger.Resets++
		for p, at := range set {
			ledger.Start(p, at)
		}
		stamp.Resets = ledger.Resets
		return mustBeStopped(connector, *ledger)
	})
	if err != nil {
		return err
	}
	if meter := w.locals.meter(name); meter != nil {
		meter.LogEvent(task.EventOrder, fmt.Sprintf("%d offsets set and %d forgotten, as ordered", len(set), len(assign.NewSet(forget...))))
	}
	offsets := map[topic.Partition]int64{}
	for p, at := range set {
		offsets[p] = at.Offset
	}
	if err := errors.Join(client.CommitOffsets(ctx, offsets, stamp), client.ForgetOffsets(ctx, toKafka(assign.NewSet(forget...)))); err != nil {
		return unavailable(config, fmt.Errorf("the offsets are changed in etcd but not in group %s; repeat the request: %w", config.Kafka.Group, err))
	}
	return nil
}

func mustBeStopped(connector coordinator.Connector, ledger coordinator.Ledger) error {
	switch {
	case connector.Target != coordinator.Stopped:
		return api.Errorf(api.Invalid, "Connectors must be in the STOPPED state before their offsets can be modified; PUT /connectors/%s/stop first", connector.Config["name"])
	case !ledger.Settled():
		return api.Errorf(api.Invalid, "The connector is not STOPPED yet, because a batch is pending; see its status")
	}
	return nil
}
