package dryrun

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const (
	// CautionPeriod is how long after a rejected row a table's blocks are tried before they are sent.
	CautionPeriod = 5 * time.Minute
	// maxControlBytes limits a control row, because the memory budget does not count it.
	maxControlBytes = 64 << 10
)

// Runner tries blocks on all the tables that they reach. Its zero value is ready, and safe for concurrent use.
type Runner struct {
	mu      sync.Mutex
	targets map[dbname.Table]history
}

// history is what a Runner remembers of a target table that has views or shards.
type history struct {
	// landedIn is the graph that took the last block.
	landedIn   *catalog.Graph
	rejectedAt time.Time
	// control is one row that the views have taken, encoded for controlTable. If a view still takes it, then that
	// view does not fail for every row.
	control      column.Body
	controlTable *column.Table
}

// Run tries a block on the tables that it would reach under the state. It returns some or all of the rejected rows,
// in order, if it can identify them. Otherwise it returns a fault.BadRecord error if any row is bad.
//
// A view that cannot be tried is left out. One that fails for every row gives a setup fault.
func (r *Runner) Run(ctx context.Context, state inspect.TableState, body column.Body) ([]RejectedRow, error) {
	rejected, err := RunOnTarget(ctx, state, body)
	canPredict := settings.IsEncoded(body) && body.Row != nil && body.Rows > 1
	switch {
	case fault.KindOf(err) == fault.BadRecord && canPredict:
		rejected = predictOnTarget(ctx, state, body)
	case len(rejected) == 0 && err == nil:
		var failed trial
		failed, err = r.runBehindTarget(ctx, state, body)
		if fault.KindOf(err) == fault.BadRecord && canPredict {
			rejected = failed.predict(ctx, body)
		}
	}
	if len(rejected) > 0 {
		return rejected, nil
	}
	return nil, err
}

// Check is Run for a caller that needs to know only whether any row is bad.
func (r *Runner) Check(ctx context.Context, state inspect.TableState, body column.Body) error {
	err := FirstError(RunOnTarget(ctx, state, body))
	switch {
	case err == nil:
		_, err = r.runBehindTarget(ctx, state, body)
	case state.Graph.Root.IsDistributed() && fault.KindOf(err) == fault.BadRecord:
		err = rejectedBehind{err}
	}
	if errors.Is(err, ErrRejectedBehind) {
		r.update(state, func(h *history) { h.rejectedAt = time.Now() })
	}
	return err
}

// ShouldTryFirst reports whether views are likely to reject a row: they are new to the Runner, or have lately done so.
func (r *Runner) ShouldTryFirst(state inspect.TableState) bool {
	h := r.historyOf(state)
	areNew := h.landedIn == nil || !SameDefinitions(h.landedIn, state.Graph)
	hasViews := slices.ContainsFunc(state.Graph.Nodes, (*catalog.Node).IsView)
	return (hasViews && areNew) || time.Since(h.rejectedAt) < CautionPeriod
}

// NoteLanded follows an insert that was acknowledged.
func (r *Runner) NoteLanded(state inspect.TableState, body column.Body) {
	if len(state.Graph.Nodes) == 1 || state.Only != nil {
		return
	}
	r.update(state, func(h *history) { h.landedIn = state.Graph })
	if body.Row != nil {
		r.keepControl(state, body.Row(0))
	}
}

// SameDefinitions reports whether two graphs have the same tables and views, with the same CREATE statements.
func SameDefinitions(a, b *catalog.Graph) bool {
	return slices.EqualFunc(a.Nodes, b.Nodes, func(m, n *catalog.Node) bool {
		return m.Definition != nil && n.Definition != nil && m.UUID == n.UUID && m.Text == n.Text
	})
}

func (r *Runner) keepControl(state inspect.TableState, row column.Body) {
	if row.Size() > maxControlBytes {
		return
	}
	control := column.Body{Format: row.Format, Columns: row.Columns, Rows: row.Rows}
	for _, part := range row.Parts {
		control.Parts = append(control.Parts, slices.Clone(part))
	}
	r.update(state, func(h *history) {
		h.control = control
		h.controlTable = state.Table
	})
}

func (r *Runner) historyOf(state inspect.TableState) history {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.targets[state.Table.Name]
}

func (r *Runner) update(state inspect.TableState, change func(*history)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.targets == nil {
		r.targets = map[dbname.Table]history{}
	}
	h := r.targets[state.Table.Name]
	change(&h)
	r.targets[state.Table.Name] = h
}
