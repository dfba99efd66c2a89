package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// tableKind is what a schedule's tables have besides their own rows.
type tableKind int

const (
	plainTables tableKind = iota
	// withOrigin tables have the columns _topic, _partition and _offset.
	withOrigin
	// withView tables feed a view that copies their rows, and marks tokens with its UUID as ClickHouse 24.8 does.
	withView
)

var originColumns = []column.Def{
	{Name: "_topic", Type: "String"}, {Name: "_partition", Type: "UInt8"}, {Name: "_offset", Type: "UInt16"},
}

// viewUUID differs between replicas, and after the view is made again.
func (s *server) viewUUID() string { return fmt.Sprint("view ", s.replica, " ", s.viewsMade) }

// writeView stores a block in the view's table, except for the days whose token that table remembers.
func (w *world) writeView(t *table, u *upload, rows []sentRow, days []int) {
	for _, day := range days {
		if !u.toView {
			break
		}
		if !w.remember(t.viewTarget, u.token+u.viewUUID, day) {
			u.deduplicated = true
			continue
		}
		w.logPart(loggedPart{token: u.token, day: day, inView: true})
		for _, r := range rows {
			if r.day != day {
				continue
			}
			if r.viewToken != "" {
				w.violate("repeat", "%s landed twice behind the view", r)
			}
			r.viewToken = u.token
		}
	}
}

// scopeOf returns the tables that get a block which is sent under a state.
func (w *world) scopeOf(state clickhouse.TableState) scope {
	if state.Only == nil {
		return scope{toTable: true, toView: w.tableKind == withView}
	}
	return scope{toTable: state.Only.Views == "", toView: state.Only.Views != ""}
}

// lacksInView reports whether the view's table has yet to get a row.
func (w *world) lacksInView(r *row) bool { return w.tableKind == withView && r.viewToken == "" }

// failOver takes the replica down that has served so far. The other has yet to fetch its last parts.
func (w *world) failOver() {
	if w.replicated {
		w.reach("failover between replicas")
		w.replica = 1 - w.replica
		w.logGapAt = time.Now()
		w.laggingUntil = time.Now().Add(w.upTo(time.Second))
	}
}

// remakeView drops and creates the view between two inserts, so that it misses no block.
func (w *world) remakeView() {
	if w.tableKind == withView && !w.hasRunningInsert("") {
		w.reach("view made again")
		w.viewsMade++
	}
}

// detachAndAttach detaches one of a table's partitions for a while, which makes the table forget its tokens. It
// does not do so while an insert is under way, since no loader could guard against that.
func (w *world) detachAndAttach() {
	t := w.tables[pick(w.scheduler, tableNames...)]
	if w.hasRunningInsert("") || len(t.tokens) == 0 || t.detached != nil {
		return
	}
	day := t.tokens[len(t.tokens)-1].day
	w.reach("ATTACH PARTITION")
	w.logf("day %d of %s is detached", day, t.table.Name)
	t.tokens = slices.DeleteFunc(t.tokens, func(k token) bool { return k.day == day })
	t.detachedAt = time.Now()
	t.detached = map[*row]bool{}
	for _, r := range w.rows {
		t.detached[r] = r.token != "" && r.landedDay == day
	}
	w.after(w.upTo(time.Second), func() { t.detached = nil })
}

func (s *sink) InspectForResend(
	ctx context.Context, name dbname.Table, _ clickhouse.DedupState,
) (clickhouse.TableState, error) {
	return s.InspectNow(ctx, name)
}

func (s *sink) CheckHistory(ctx context.Context, state clickhouse.TableState, then clickhouse.DedupState) error {
	return do(ctx, s.runner, "history "+state.Table.Name.Name, func() error {
		t, err := s.connect(state.Table.Name)
		switch {
		case err != nil || t.detachedAt.Before(then.Time):
			return err
		case t.detached != nil:
			return clickhouse.ErrPartsMoved
		}
		return clickhouse.ErrTokensLost
	})
}
