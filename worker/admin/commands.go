package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/offsets"
	"millrace/worker/status"
	"millrace/worker/task"
)

// Drain moves a worker's partitions to the others. If drain is false, it lets the worker take partitions again.
func (s *Service) Drain(ctx context.Context, id string, drain bool) error {
	state, err := s.cluster.Sync(ctx)
	if err != nil {
		return err
	}
	if _, isMember := state.Members[id]; !isMember {
		return api.Errorf(api.NotFound, "worker %s is not a member; GET /cluster lists those that are", id)
	}
	command := api.Command{Kind: api.CommandUndrain}
	if drain {
		command.Kind = api.CommandDrain
	}
	_, err = s.send(ctx, state, id, command)
	return err
}

// Rebalance evens out the measured load of one connector, or of all if the name is empty.
func (s *Service) Rebalance(ctx context.Context, connector string, dryRun bool) (api.Rebalance, error) {
	state, err := s.cluster.Sync(ctx)
	if err != nil {
		return api.Rebalance{}, err
	}
	if connector != "" && !configs.Exists(state, connector) {
		return api.Rebalance{}, api.NoConnector(connector)
	}
	command := api.Command{Kind: api.CommandRebalance, Connector: connector, DryRun: dryRun}
	moves, err := s.send(ctx, state, state.Leader, command)
	return api.Rebalance{DryRun: dryRun, Moves: append([]api.Move{}, moves...)}, err
}

// Resolve passes an operator's decision on a batch to the task that has the batch.
func (s *Service) Resolve(ctx context.Context, connector, batch string, decision api.ResolveRequest) error {
	if !slices.Contains(task.Actions(), decision.Action) {
		return api.Errorf(api.Invalid, "the action %q is none of %v", decision.Action, task.Actions())
	}
	state, err := s.finder.Find(ctx, connector)
	if err != nil {
		return err
	}
	_, batches, err := offsets.Progress(ctx, s.cluster, connector)
	if err != nil {
		return err
	}
	for taskID, pending := range batches {
		if slices.ContainsFunc(pending, func(b coordinator.Batch) bool { return b.ID == batch }) {
			return s.sendToTask(ctx, state, api.Command{
				Kind:      api.CommandResolve,
				Connector: connector,
				Task:      taskID,
				Batch:     batch,
				Action:    decision.Action,
				Table:     decision.Table,
			})
		}
	}
	return api.Errorf(api.NotFound, "connector %s has no pending batch %s", connector, batch)
}

// Skip gets a partition past the record or the gap that blocks it.
func (s *Service) Skip(ctx context.Context, connector string, p topic.Partition) error {
	state, err := s.finder.Find(ctx, connector)
	if err != nil {
		return err
	}
	ledger := state.Ledgers[connector]
	if taskID, held := ledger.Holders()[p]; held {
		return s.sendToTask(ctx, state, api.Command{Kind: api.CommandSkip, Connector: connector, Task: taskID, Partition: p})
	}
	if ledger.Active.Has(p) {
		return api.Errorf(api.Conflict, "%s is not being loaded; resume the connector first", p)
	}
	return api.Errorf(api.NotFound, "connector %s does not load %s", connector, p)
}

func (s *Service) sendToTask(ctx context.Context, state *coordinator.State, command api.Command) error {
	_, err := s.send(ctx, state, state.Plans[command.Connector].Worker(command.Task), command)
	return err
}

// send has a worker execute a command. That may be the worker in this process.
func (s *Service) send(
	ctx context.Context, state *coordinator.State, workerID string, command api.Command,
) ([]api.Move, error) {
	if workerID == s.id {
		return s.worker.Execute(ctx, command)
	}
	if _, isMember := state.Members[workerID]; !isMember {
		return nil, api.Errorf(api.Conflict, "no worker is in charge of that right now; try again")
	}
	peer := api.PeerOf(state, workerID)
	if err := s.checkReachable(ctx, peer, command.Connector); err != nil {
		return nil, err
	}
	// The extra second lets the other worker's own timeout, with its better message, arrive first.
	ctx, cancel := context.WithTimeout(ctx, api.CommandTimeout+time.Second)
	defer cancel()
	return s.peers.Execute(ctx, peer, command)
}

// checkReachable fails quickly if a worker does not answer. A command to it would wait for its whole timeout.
func (s *Service) checkReachable(ctx context.Context, peer api.Peer, connector string) error {
	ctx, cancel := context.WithTimeout(ctx, status.PeerTimeout)
	defer cancel()
	_, err := s.peers.Report(ctx, peer, api.Query{Connector: connector})
	if _, isAPIError := errors.AsType[*api.Error](err); isAPIError || err == nil {
		return err
	}
	return api.Errorf(api.Unavailable,
		"worker %s is unreachable (%v); try again when it answers or its lease has ended", peer.ID, err)
}
