package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/task"
)

// orderTime bounds how long an order waits for the attempt that is under way.
const orderTime = 20 * time.Second

// OrderKind says what an Order asks for.
type OrderKind string

// The kinds of orders.
const (
	orderDrain     OrderKind = "drain"
	orderUndrain   OrderKind = "undrain"
	orderRebalance OrderKind = "rebalance"
	orderResolve   OrderKind = "resolve"
	orderSkip      OrderKind = "skip"
)

// Order is a request that only one particular worker can carry out.
type Order struct {
	Kind      OrderKind       `json:"kind"`
	Connector string          `json:"connector,omitempty"`
	Task      int             `json:"task,omitempty"`
	DryRun    bool            `json:"dry_run,omitempty"`
	Partition topic.Partition `json:"partition,omitzero"`
	Batch     string          `json:"batch,omitempty"`
	Action    task.Action     `json:"action,omitempty"`
	Table     string          `json:"table,omitempty"`
}

// Drain empties a worker, or lets it work again.
func (w *Worker) Drain(ctx context.Context, id string, drain bool) error {
	state, err := w.cluster.Sync(ctx)
	if err != nil {
		return err
	}
	if _, exists := state.Members[id]; !exists {
		return api.Errorf(api.NotFound, "worker %s is not a member; GET /cluster lists those that are", id)
	}
	o := Order{Kind: orderUndrain}
	if drain {
		o.Kind = orderDrain
	}
	_, err = w.send(ctx, state, id, o)
	return err
}

// Rebalance evens out the measured load of a connector, or of all if that is empty.
func (w *Worker) Rebalance(ctx context.Context, connector string, dryRun bool) ([]Move, error) {
	state, err := w.cluster.Sync(ctx)
	if err == nil && connector != "" {
		err = missing(state, connector, nil)
	}
	if err != nil {
		return nil, err
	}
	return w.send(ctx, state, state.Leader, Order{Kind: orderRebalance, Connector: connector, DryRun: dryRun})
}

// Resolve decides on a batch that is held: on its block for one table, if that is not empty.
func (w *Worker) Resolve(ctx context.Context, connector, batch string, action task.Action, table string) error {
	if !slices.Contains(task.Actions(), action) {
		return api.Errorf(api.Invalid, "the action %q is none of %v", action, task.Actions())
	}
	state, err := w.Find(ctx, connector)
	if err != nil {
		return err
	}
	_, batches, err := w.progress(ctx, connector)
	if err != nil {
		return err
	}
	for id, pending := range batches {
		if slices.ContainsFunc(pending, func(b coordinator.Batch) bool { return b.ID == batch }) {
			return w.sendToTask(ctx, state, Order{Kind: orderResolve, Connector: connector, Task: id, Batch: batch, Action: action, Table: table})
		}
	}
	return api.Errorf(api.NotFound, "connector %s has no pending batch %s", connector, batch)
}

// Skip gets a partition past the record or the gap that blocks it.
func (w *Worker) Skip(ctx context.Context, connector string, p topic.Partition) error {
	state, err := w.Find(ctx, connector)
	if err != nil {
		return err
	}
	ledger := state.Ledgers[connector]
	if id, held := ledger.Holders()[p]; held {
		return w.sendToTask(ctx, state, Order{Kind: orderSkip, Connector: connector, Task: id, Partition: p})
	}
	if ledger.Active.Has(p) {
		return api.Errorf(api.Conflict, "%s is not being loaded; resume the connector first", p)
	}
	return api.Errorf(api.NotFound, "connector %s does not load %s", connector, p)
}

func (w *Worker) sendToTask(ctx context.Context, state *coordinator.State, o Order) error {
	_, err := w.send(ctx, state, state.Plans[o.Connector].Worker(o.Task), o)
	return err
}

func (w *Worker) send(ctx context.Context, state *coordinator.State, id string, o Order) ([]Move, error) {
	if id == w.ID {
		return w.Obey(ctx, o)
	}
	if _, exists := state.Members[id]; !exists {
		return nil, api.Errorf(api.Conflict, "no worker is in charge of that right now; try again")
	}
	if err := w.reach(ctx, peer(state, id), o.Connector); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, orderTime+time.Second)
	defer cancel()
	return w.Peers.Obey(ctx, peer(state, id), o)
}

// Obey carries out an order that is meant for this worker.
func (w *Worker) Obey(ctx context.Context, o Order) ([]Move, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTime)
	defer cancel()
	w.mu.Lock()
	session, r := w.session, w.runners[taskID{o.Connector, o.Task}]
	w.mu.Unlock()
	switch {
	case session == nil:
		return nil, api.Errorf(api.Conflict, "worker %s is between leases; try again", w.ID)
	case o.Kind == orderRebalance:
		return w.rebalance(ctx, session, o.Connector, o.DryRun)
	case o.Kind == orderDrain || o.Kind == orderUndrain:
		w.setDraining(o.Kind == orderDrain)
		return nil, session.Announce(ctx, w.member())
	}
	var t *task.Task
	if r != nil {
		t, _ = r.current()
	}
	var err error
	switch {
	case t == nil:
		return nil, api.Errorf(api.Conflict, "task %d is not running on worker %s; see the connector's status, and try again", o.Task, w.ID)
	case o.Kind == orderResolve:
		err = t.Resolve(ctx, o.Batch, o.Action, o.Table)
	case o.Kind == orderSkip:
		err = t.Skip(ctx, o.Partition)
	default:
		return nil, api.Errorf(api.Invalid, "worker %s does not know the order %q; upgrade it", w.ID, o.Kind)
	}
	switch {
	case errors.Is(err, task.ErrNotHere):
		err = api.Errorf(api.NotFound, "%v", err)
	case errors.Is(err, task.ErrNotStuck):
		err = api.Errorf(api.Conflict, "%v", err)
	case err != nil:
		err = api.Errorf(api.Unavailable, "the task did not confirm the order in time; see the connector's status before you give it again")
	}
	return nil, err
}

func (w *Worker) setDraining(drain bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case drain && w.drainingSince.IsZero():
		w.drainingSince = time.Now()
		w.Log.Info("draining")
	case !drain && !w.drainingSince.IsZero():
		w.drainingSince = time.Time{}
		w.Log.Info("taking partitions again")
	}
}
