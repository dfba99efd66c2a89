package simulation

import (
	"context"
	"errors"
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
		if w.tableKind != withView || !w.remember(t.viewTarget, u.token+u.viewUUID, day) {
			continue
		}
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

// lacksInView reports whether the view's table has yet to get a row.
func (w *world) lacksInView(r *row) bool { return w.tableKind == withView && r.viewToken == "" }

// failOver takes the replica down that has served so far. The other has yet to fetch its last parts.
func (w *world) failOver() {
	if w.replicated {
		w.reach("failover between replicas")
		w.replica = 1 - w.replica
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

func (s *sink) FindRows(ctx context.Context, search clickhouse.Search) ([]bool, error) {
	w := s.world
	return call(ctx, s.runner, "search "+search.State.Table.Name.Name, func() (found []bool, _ error) {
		t, err := s.connect(search.State.Table.Name)
		lags := time.Now().Before(w.laggingUntil)
		if err != nil {
			return nil, err
		}
		if lags && search.ProveAbsence {
			return nil, errors.New("the replica lags")
		}
		for _, r := range w.parse(search.Body) {
			found = append(found, r.token != "" && !lags && !t.detached[r.row])
		}
		switch {
		case !slices.Contains(found, false):
			w.reach("all rows found")
		case slices.Contains(found, true):
			w.reach("some rows found")
		}
		if search.ProveAbsence {
			w.reach("searched in place of a doubt")
		}
		return found, nil
	})
}
