package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/metrics"
	"millrace/worker/offsets"
)

// Offsets returns the next offset to load of each partition that a connector has one for.
func (s *Service) Offsets(ctx context.Context, name string) (api.Offsets, error) {
	state, err := s.finder.Find(ctx, name)
	if err != nil {
		return api.Offsets{}, err
	}
	checkpoints, _, err := offsets.Progress(ctx, s.cluster, name)
	list := api.Offsets{Offsets: []api.OffsetEntry{}}
	for _, p := range checkpoints.Partitions() {
		if !isReplayPartition(state.Ledgers[name], p) {
			list.Offsets = append(list.Offsets, api.OffsetAt(p, checkpoints[p].Offset))
		}
	}
	return list, err
}

// isReplayPartition reports whether a partition is in the ledger only because dead letters were replayed from it.
// Its offset is neither shown nor reset, so that no dead letter loads twice.
func isReplayPartition(ledger coordinator.Ledger, p topic.Partition) bool {
	return ledger.Replay != nil && ledger.Replay.Partition() == p && !ledger.Active.Has(p)
}

// offsetEdit is a change to a connector's offsets.
type offsetEdit struct {
	set    coordinator.Checkpoints
	forget assign.Set
}

// editPlanner works out an offsetEdit, for which it may query Kafka.
type editPlanner func(context.Context, *connectors.Config, *kafka.Client, coordinator.Ledger) (offsetEdit, error)

// ResetOffsets makes a stopped connector forget all its offsets.
func (s *Service) ResetOffsets(ctx context.Context, name string) error {
	return s.editOffsets(ctx, name, planReset)
}

func planReset(
	ctx context.Context, config *connectors.Config, client *kafka.Client, ledger coordinator.Ledger,
) (offsetEdit, error) {
	parked := slices.DeleteFunc(ledger.Parked.Partitions(), func(p topic.Partition) bool {
		return isReplayPartition(ledger, p)
	})
	// The group may also have commits for partitions that the ledger does not have.
	topics, err := config.FindTopics(ctx, client)
	return offsetEdit{forget: assign.NewSet(slices.Concat(parked, offsets.PartitionsOf(topics...))...)}, err
}

// AlterOffsets changes the given offsets of a stopped connector. After a rewind, the rows load again.
func (s *Service) AlterOffsets(ctx context.Context, name string, changes []api.ParsedOffset) error {
	var moves []api.ParsedOffset
	var forget []topic.Partition
	for _, change := range changes {
		if change.Offset == nil && change.Time == nil {
			forget = append(forget, change.Partition)
		} else {
			moves = append(moves, change)
		}
	}
	return s.editOffsets(ctx, name, func(
		ctx context.Context, config *connectors.Config, client *kafka.Client, _ coordinator.Ledger,
	) (offsetEdit, error) {
		set, err := resolveOffsets(ctx, config, client, moves)
		return offsetEdit{set: set, forget: assign.NewSet(forget...)}, err
	})
}

// resolveOffsets turns times into offsets, and checks that each partition exists and has its offset.
func resolveOffsets(
	ctx context.Context, config *connectors.Config, client *kafka.Client, moves []api.ParsedOffset,
) (coordinator.Checkpoints, error) {
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	existing := offsets.PartitionsOf(topics...)
	resolved := map[topic.Partition]int64{}
	byTime := map[int64][]topic.Partition{}
	for _, move := range moves {
		switch {
		case !existing.Has(move.Partition):
			return nil, api.Errorf(api.Invalid, "%s does not exist, or is not among the connector's topics", move.Partition)
		case move.Offset != nil:
			resolved[move.Partition] = *move.Offset
		default:
			// Kafka takes negative times to mean the start or the end of a partition.
			millis := max(move.Time.UnixMilli(), 0)
			byTime[millis] = append(byTime[millis], move.Partition)
		}
	}
	for millis, partitions := range byTime {
		found, err := client.Offsets(ctx, partitions, millis)
		if err != nil {
			return nil, err
		}
		maps.Copy(resolved, found)
	}
	starts, ends, err := offsets.Bounds(ctx, client, slices.Collect(maps.Keys(resolved)))
	if err != nil {
		return nil, err
	}
	for p, offset := range resolved {
		if offset < starts[p] || offset > ends[p] {
			return nil, api.Errorf(api.Invalid, "%s has no offset %d; give one from %d to %d", p, offset, starts[p], ends[p])
		}
	}
	return offsets.ToCheckpoints(ctx, client, resolved)
}

// editOffsets changes a stopped connector's offsets, first in etcd and then in its consumer group.
func (s *Service) editOffsets(ctx context.Context, name string, plan editPlanner) error {
	config, state, err := s.finder.Config(ctx, name)
	if err != nil {
		return err
	}
	if err := checkTargetStopped(state.Connectors[name]); err != nil {
		return err
	}
	// A stop is answered at once, so its batches may still be settling.
	settling, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	state, _ = s.cluster.Await(settling, func(current *coordinator.State) bool { return current.Ledgers[name].Settled() })

	ctx, cancel = context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	edit, err := plan(ctx, config, client, state.Ledgers[name])
	if err != nil {
		return asUnavailable(config, err)
	}
	metadata := kafka.CommitMetadata{Cluster: state.Identity.ID, Final: true}
	err = s.cluster.EditLedger(ctx, name, func(connector coordinator.Connector, ledger *coordinator.Ledger) error {
		if err := checkTargetStopped(connector); err != nil {
			return err
		}
		if !ledger.Settled() {
			return api.Errorf(api.Invalid, "The connector is not STOPPED yet, because a batch is pending; see its status")
		}
		edit.applyTo(ledger)
		metadata.Resets = ledger.Resets
		return nil
	})
	if err != nil {
		return err
	}
	s.logEvent(name, metrics.EventCommand,
		fmt.Sprintf("%d offsets set and %d forgotten on an operator's command", len(edit.set), len(edit.forget)))

	commitErr := client.CommitOffsets(ctx, offsets.FromCheckpoints(edit.set), metadata)
	forgetErr := client.ForgetOffsets(ctx, edit.forget)
	if err := errors.Join(commitErr, forgetErr); err != nil {
		return asUnavailable(config, fmt.Errorf(
			"the offsets are changed in etcd but not in group %s; repeat the request: %w", config.Kafka.Group, err))
	}
	return nil
}

func (e offsetEdit) applyTo(ledger *coordinator.Ledger) {
	for _, p := range e.forget {
		delete(ledger.Parked, p)
		// This makes start.from apply again.
		ledger.Started = false
	}
	// A partition is active only while it has an offset.
	ledger.Active = slices.DeleteFunc(ledger.Active, func(p topic.Partition) bool {
		_, parked := ledger.Parked[p]
		return !parked
	})
	ledger.Resets++
	for p, checkpoint := range e.set {
		ledger.Start(p, checkpoint)
	}
}

func checkTargetStopped(connector coordinator.Connector) error {
	if connector.Target == coordinator.Stopped {
		return nil
	}
	return api.Errorf(api.Invalid, "Connectors must be in the STOPPED state before their offsets can be modified; "+
		"PUT /connectors/%s/stop first", connector.Config["name"])
}
