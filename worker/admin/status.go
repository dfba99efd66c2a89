package admin

import (
	"context"
	"maps"
	"slices"

	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/offsets"
	"millrace/worker/status"
	"millrace/worker/task"
)

// In this file, withPayload lets error texts quote Kafka messages, which only admins may see.

// View collects the reports of all workers.
func (s *Service) View(ctx context.Context, q api.Query) status.View { return s.views.View(ctx, q) }

// connectorView is View for one connector, which must exist.
func (s *Service) connectorView(ctx context.Context, q api.Query) (status.View, error) {
	view := s.View(ctx, q)
	return view, configs.CheckExists(view.State, q.Connector, view.EtcdErr)
}

// Info returns a connector's config, with its secrets hidden, and its tasks.
func (s *Service) Info(ctx context.Context, name string) (api.ConnectorInfo, error) {
	state, err := s.finder.Find(ctx, name)
	return status.Info(state, name), err
}

// Status describes a connector and its tasks.
func (s *Service) Status(ctx context.Context, name string, withPayload bool) (api.Status, error) {
	view, err := s.connectorView(ctx, api.Query{Connector: name, Payload: withPayload})
	return view.Status(name), err
}

// Log returns a connector's counts and recent events.
func (s *Service) Log(ctx context.Context, name string, withPayload bool) (api.ConnectorLog, error) {
	view, err := s.connectorView(ctx, api.Query{Connector: name, Events: true, Payload: withPayload})
	return view.Log(name), err
}

// Topics returns the topics that a connector loads. As in Kafka Connect, one that does not exist has none.
func (s *Service) Topics(ctx context.Context, name string) ([]string, error) {
	state, err := s.finder.State(ctx)
	if !state.Known() {
		return nil, err
	}
	topics := []string{}
	// The ledger of a deleted connector still lists its partitions.
	if configs.Exists(state, name) {
		for _, p := range state.Ledgers[name].Active {
			topics = append(topics, p.Topic)
		}
	}
	return slices.Compact(topics), nil
}

// Partitions describes a connector's partitions, and its dead-letter topic during a replay.
func (s *Service) Partitions(ctx context.Context, name string, withPayload bool) ([]api.PartitionStatus, error) {
	state, err := s.finder.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	checkpoints, _, err := offsets.Progress(ctx, s.cluster, name)
	if err != nil {
		return nil, err
	}
	// Query Kafka and the other workers at the same time.
	watermarks := make(chan map[topic.Partition]int64, 1)
	go func() {
		watermarks <- offsets.HighWatermarks(ctx, s.configs.Get(state, name), state.Ledgers[name].Active)
	}()
	view := s.View(ctx, api.Query{Connector: name, Partitions: true, Payload: withPayload})
	ends := <-watermarks

	states := view.PartitionStates(name)
	replay := view.State.Ledgers[name].Replay
	list := []api.PartitionStatus{}
	for _, p := range checkpoints.Partitions() {
		info, inUse := states[p]
		if !inUse {
			continue
		}
		partition := api.PartitionStatus{
			Topic:     p.Topic,
			Partition: p.Number,
			Worker:    info.Worker,
			Offset:    checkpoints[p].Offset,
			State:     info.State,
			Error:     info.Trace,
			Cause:     info.Cause,
		}
		if end, known := ends[p]; known {
			partition.End = &end
		} else if replay != nil && replay.Partition() == p {
			partition.End = new(replay.Until)
		}
		if partition.End != nil {
			partition.Lag = new(max(*partition.End-partition.Offset, 0))
		}
		list = append(list, partition)
	}
	return list, nil
}

// Batches describes a connector's pending batches.
func (s *Service) Batches(ctx context.Context, name string, withPayload bool) ([]api.BatchStatus, error) {
	view, err := s.connectorView(ctx, api.Query{Connector: name, Partitions: true, Payload: withPayload})
	if err != nil {
		return nil, err
	}
	held := map[string]task.HeldBatch{}
	for _, report := range view.Reports {
		for _, t := range report.Connectors[name].Tasks {
			for _, batch := range t.Held {
				held[batch.ID] = batch
			}
		}
	}
	_, batches, err := offsets.Progress(ctx, s.cluster, name)
	list := []api.BatchStatus{}
	for _, taskID := range slices.Sorted(maps.Keys(batches)) {
		for _, batch := range batches[taskID] {
			list = append(list, describeBatch(taskID, batch, held[batch.ID]))
		}
	}
	return list, err
}

// describeBatch joins what etcd has of a batch with what its task has reported, which is nothing until an attempt
// has failed.
func describeBatch(taskID int, batch coordinator.Batch, held task.HeldBatch) api.BatchStatus {
	described := api.BatchStatus{
		ID:     batch.ID,
		State:  api.BatchPending,
		Task:   taskID,
		Time:   batch.Time,
		Error:  held.Error,
		Blocks: held.Blocks,
	}
	for _, r := range batch.Ranges {
		described.Ranges = append(described.Ranges,
			api.RangeStatus{Topic: r.Partition.Topic, Partition: r.Partition.Number, From: r.From, To: r.To})
	}
	if held.Error != "" {
		described.Choices = task.Actions()
	}
	if slices.ContainsFunc(held.Blocks, func(block task.HeldBlock) bool { return block.Doubt != "" }) {
		described.State = api.BatchInDoubt
	}
	return described
}
