package worker

import (
	"context"
	"errors"

	"millrace/worker/api"
	"millrace/worker/task"
)

// Execute carries out a command that is meant for this worker. Only a rebalance returns moves.
func (w *Worker) Execute(ctx context.Context, command api.Command) ([]api.Move, error) {
	ctx, cancel := context.WithTimeout(ctx, api.CommandTimeout)
	defer cancel()
	w.mu.Lock()
	session := w.session
	w.mu.Unlock()
	if session == nil {
		return nil, api.Errorf(api.Conflict, "worker %s is between leases; try again", w.ID)
	}
	switch command.Kind {
	case api.CommandRebalance:
		return w.leader.Rebalance(ctx, session, command.Connector, command.DryRun)
	case api.CommandDrain, api.CommandUndrain:
		w.setDraining(command.Kind == api.CommandDrain)
		return nil, session.Announce(ctx, w.member())
	default:
		return nil, w.executeOnTask(ctx, command)
	}
}

func (w *Worker) executeOnTask(ctx context.Context, command api.Command) error {
	t := w.runningTask(taskID{connector: command.Connector, number: command.Task})
	if t == nil {
		return api.Errorf(api.Conflict,
			"task %d is not running on worker %s; see the connector's status, and try again", command.Task, w.ID)
	}
	var err error
	switch command.Kind {
	case api.CommandResolve:
		err = t.Resolve(ctx, command.Batch, command.Action, command.Table)
	case api.CommandSkip:
		err = t.Skip(ctx, command.Partition)
	default:
		return api.Errorf(api.Invalid, "worker %s does not know the command %q; upgrade it", w.ID, command.Kind)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, task.ErrNotHere):
		return api.Errorf(api.NotFound, "%v", err)
	case errors.Is(err, task.ErrNotStuck):
		return api.Errorf(api.Conflict, "%v", err)
	}
	return api.Errorf(api.Unavailable,
		"the task did not confirm the command in time; see the connector's status before you give it again")
}

// runningTask returns nil unless that task runs on this worker.
func (w *Worker) runningTask(id taskID) *task.Task {
	w.mu.Lock()
	r := w.runners[id]
	w.mu.Unlock()
	if r == nil {
		return nil
	}
	t, _ := r.current()
	return t
}
