package worker

import (
	"context"
	"slices"
	"sync"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/configs"
	"millrace/worker/task"
)

type taskID struct {
	connector string
	number    int
}

// desiredState is what a runner should be doing.
type desiredState struct {
	connector *configs.Connector
	// restarts counts the restarts that operators have requested.
	restarts  int
	clusterID string
	// revision changes whenever etcd's state of the connector does.
	revision   int64
	assignment task.Assignment
}

// subscribedAssignment leaves out the topics that the config does not select. The plan follows a new config only
// after the leader has queried Kafka. Until then, a removed topic's rows would go to the new config's table.
func (d desiredState) subscribedAssignment() task.Assignment {
	assignment := d.assignment
	if d.connector.Err == nil {
		assignment.Partitions = slices.DeleteFunc(slices.Clone(assignment.Partitions), func(p topic.Partition) bool {
			return !d.connector.Config.Subscribes(p.Topic)
		})
	}
	return assignment
}

// reconcile starts, updates and retires runners so that they match the plans.
func (w *Worker) reconcile(
	ctx context.Context, session *coordinator.Session, state *coordinator.State, runners *sync.WaitGroup,
) {
	w.configs.ForgetDeleted(state)
	w.mu.Lock()
	defer w.mu.Unlock()
	planned := w.plannedTasks(state)
	for id, desired := range planned {
		if r := w.runners[id]; r != nil {
			r.setDesired(desired)
			continue
		}
		r := &runner{id: id, cluster: w.cluster, session: session, budget: w.budget, desired: desired, interrupt: func() {}}
		w.runners[id] = r
		runners.Go(func() {
			r.run(ctx)
			w.removeRunner(id)
		})
	}
	for id, r := range w.runners {
		if _, ok := planned[id]; !ok {
			r.retire()
		}
	}
}

// plannedTasks returns the tasks that the plans give to this worker.
func (w *Worker) plannedTasks(state *coordinator.State) map[taskID]desiredState {
	planned := map[taskID]desiredState{}
	for name, plan := range state.Plans {
		connector := state.Connectors[name]
		// The first task that has partitions also replays the connector's dead letters.
		replayer := slices.IndexFunc(plan.Tasks, func(t assign.Task) bool { return len(t.Partitions) > 0 })
		for i, t := range plan.Tasks {
			if t.Worker != w.ID {
				continue
			}
			assignment := task.Assignment{Ledger: state.Ledgers[name]}
			if connector.Target == coordinator.Running {
				assignment.Partitions = t.Partitions
				assignment.Replays = i == replayer
			}
			planned[taskID{connector: name, number: t.ID}] = desiredState{
				connector:  w.configs.Get(state, name),
				restarts:   connector.Restarts,
				clusterID:  state.Identity.ID,
				revision:   w.cluster.Revision(state, name),
				assignment: assignment,
			}
		}
	}
	return planned
}

func (w *Worker) removeRunner(id taskID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.runners, id)
	select {
	case w.runnerEnded <- struct{}{}:
	default:
	}
}
