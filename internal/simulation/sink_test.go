package simulation

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

var (
	errRefused = errors.New("connection refused")
	errCut     = errors.New("the reply was cut")
	errCheck   = fault.Badf("the constraint refuses the row")
)

// sink is one ClickHouse client. Like the real one, it caches a table's state for a second.
type sink struct {
	*runner
	mu     sync.Mutex
	cached map[dbname.Table]clickhouse.TableState
}

func (s *sink) Close() {}

func (s *sink) Create(context.Context, dbname.Table, []column.Def) error {
	return errors.ErrUnsupported
}

func (s *sink) Evolve(context.Context, dbname.Table, []column.Def) error {
	return errors.ErrUnsupported
}

func (s *sink) latest(name dbname.Table) clickhouse.TableState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cached[name]
}

func (s *sink) cache(name dbname.Table, state clickhouse.TableState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cached[name] = state
}

func (s *sink) connect(name dbname.Table) (*table, error) {
	w := s.world
	w.queries.Add(1)
	t := w.tables[name.Name]
	switch {
	case time.Now().Before(w.downUntil) || w.fault("refused connection", 20):
		return nil, errRefused
	case t.broken:
		return nil, fault.Setupf("%s fails its preflight", name)
	}
	return t, nil
}

func (s *sink) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	if state := s.latest(name); state.Table != nil {
		return state.Table, nil
	}
	state, err := s.Inspect(ctx, name, time.Time{})
	return state.Table, err
}

func (s *sink) Refresh(context.Context, []dbname.Table, time.Time) {}

func (s *sink) InspectNow(ctx context.Context, name dbname.Table) (clickhouse.TableState, error) {
	return s.Inspect(ctx, name, time.Now())
}

func (s *sink) Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error) {
	return call(ctx, s.runner, "load state of "+name.Name, func() (state clickhouse.TableState, _ error) {
		if old := s.latest(name); old.Dedup.Time.After(since) && time.Since(old.Dedup.Time) < time.Second {
			return old, nil
		}
		t, err := s.connect(name)
		if err == nil {
			state = clickhouse.TableState{Table: t.table, Dedup: s.world.dedupState(t)}
		}
		s.cache(name, state)
		return state, err
	})
}

// DryRun checks the constraint that the table had when it was inspected, and not a newer one.
func (s *sink) DryRun(
	ctx context.Context, state clickhouse.TableState, body column.Body,
) ([]clickhouse.RejectedRow, error) {
	name := "dry run " + state.Table.Name.Name
	return call(ctx, s.runner, name, func() (rejected []clickhouse.RejectedRow, _ error) {
		t, err := s.connect(state.Table.Name)
		hasCheck := state.Dedup.Definition != state.Table.Columns[2].Type
		if err != nil || !hasCheck || (t.checkInView && !s.world.scopeOf(state).toView) {
			return nil, err
		}
		for i, r := range s.world.parse(body) {
			if r.n == rejectedValue && t.hidesRejectedRow {
				s.world.reach("bisection")
				return nil, errCheck
			} else if r.n == rejectedValue {
				s.world.reach("refused by row")
				rejected = append(rejected, clickhouse.RejectedRow{Row: i, Err: errCheck})
			}
		}
		return rejected, nil
	})
}

func (s *sink) Insert(ctx context.Context, in clickhouse.Insert) (outcome clickhouse.Outcome, err error) {
	w := s.world
	name := in.State.Table.Name
	defer func() {
		if err != nil {
			s.cache(name, clickhouse.TableState{})
		}
	}()
	// A body may alias buffers that are reused once Insert has returned.
	in.Body.Parts = [][]byte{slices.Concat(in.Body.Parts...)}
	callName := fmt.Sprint("connect ", name.Name, " ", crc32.ChecksumIEEE(in.Body.Parts[0]))
	u, err := call(ctx, s.runner, callName, func() (*upload, error) {
		t, err := s.connect(name)
		if err != nil {
			return nil, err
		}
		if stores := in.State.Dedup.Tables; len(stores) > 0 && stores[0].Server != fmt.Sprint(w.replica) {
			return nil, errRefused
		}
		if t.nType() != in.State.Table.Columns[2].Type {
			w.reach("columns changed")
			return nil, clickhouse.ErrChanged
		}
		u := &upload{
			token: in.Token, definition: t.definition, deadline: time.Now().Add(receiveTimeout), viewUUID: w.viewUUID(),
			scope: w.scopeOf(in.State),
		}
		u.except = in.Except
		if in.State.Only != nil {
			w.reach("insert into one table")
			// No view marks the token of such an insert.
			u.viewUUID = ""
		}
		w.uploads = append(w.uploads, u)
		return u, nil
	})
	if err != nil {
		return clickhouse.Untouched, err
	}
	if err := in.Fence(ctx); err != nil {
		return clickhouse.Untouched, err
	}
	return call(ctx, s.runner, "last byte "+name.Name, func() (clickhouse.Outcome, error) {
		outcome, err := w.execute(w.tables[name.Name], u, w.parse(in.Body))
		if w.fault("cut reply", 6) {
			return clickhouse.Unanswered, errCut
		}
		return outcome, err
	})
}

// execute is what the server does once it has an insert's last byte.
func (w *world) execute(t *table, u *upload, rows []sentRow) (clickhouse.Outcome, error) {
	if w.trace != nil {
		w.logf("block for %s %+v: %v", t.table.Name.Name, u.scope, rows)
	}
	if w.blocks[u.token].rows != nil {
		w.reach("resend")
	}
	rows = slices.DeleteFunc(rows, func(r sentRow) bool { return !u.has(r) })
	w.blocks[u.token] = sentBlock{rows: rows, scope: u.scope}
	for _, r := range rows {
		r.sentUnder = append(r.sentUnder, u.token)
	}
	if !w.end(u) {
		return clickhouse.Unanswered, errCut
	}
	outcome, err := w.store(t, u, rows)
	if outcome != clickhouse.Unanswered {
		w.logEnd(u, err == nil)
	}
	return outcome, err
}

// store writes a block, unless something goes wrong.
func (w *world) store(t *table, u *upload, rows []sentRow) (clickhouse.Outcome, error) {
	parts := days(rows)
	whole := func() {
		w.write(t, u, rows, parts)
		w.writeView(t, u, rows, parts)
	}
	isRejected := slices.ContainsFunc(rows, func(r sentRow) bool { return u.rejectsIn(u.scope, r) })
	switch {
	case t.tooManyParts || w.fault("too many parts", 6):
		return clickhouse.Untouched, errors.New("too many parts")
	case isRejected && u.checkInView && u.toTable && len(parts) <= maxParts && !w.oneIn(3):
		// The other times, a dry run has come first.
		w.reach("view rejects a row")
		w.write(t, u, rows, parts[:pick(w.scheduler, len(parts), w.rand.IntN(len(parts)))])
		return clickhouse.Failed, errCheck
	case isRejected:
		return clickhouse.Untouched, errCheck
	case w.fault("proxy limit", 8):
		return clickhouse.Untouched, clickhouse.ErrTooLarge
	case len(parts) > maxParts:
		w.reach("too wide")
		return clickhouse.Untouched, clickhouse.ErrTooWide
	case w.fault("late insert", 8):
		u.deadline = time.Now().Add(executionTime)
		w.uploads = append(w.uploads, u)
		w.after(w.upTo(pick(w.scheduler, time.Second, executionTime)), func() {
			if w.end(u) {
				w.logf("a late block lands: %v", rows)
				whole()
				w.logEnd(u, true)
			}
		})
		return clickhouse.Unanswered, errCut
	case w.fault("partial insert", 8):
		w.write(t, u, rows, parts[:w.rand.IntN(len(parts)+1)])
		w.writeView(t, u, rows, parts[:w.rand.IntN(len(parts)+1)])
		return clickhouse.Failed, errors.New("memory limit exceeded")
	case len(parts) > 0 && w.fault("crash in an insert", 8):
		w.crashIn(t, u, rows)
		return clickhouse.Unanswered, errCut
	}
	whole()
	return clickhouse.Landed, nil
}

// crashIn writes some of a block's parts, and keeps the token of the next.
func (w *world) crashIn(t *table, u *upload, rows []sentRow) {
	parts := days(rows)
	n := w.rand.IntN(len(parts))
	crashed, token := t, u.token
	if !u.toTable || (u.toView && w.oneIn(2)) {
		w.write(t, u, rows, parts)
		w.writeView(t, u, rows, parts[:n])
		crashed, token = t.viewTarget, u.token+u.viewUUID
	} else {
		w.write(t, u, rows, parts[:n])
	}
	if !w.replicated && w.remember(crashed, token, parts[n]) {
		w.reach("token kept, part lost")
	}
	w.crashServer()
}

func (r sentRow) String() string { return fmt.Sprint(r.message, "#", r.id) }

func (s *sink) CheckKafkaEngines(context.Context, map[string]dbname.Table) error {
	s.world.queries.Add(1)
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.world.kafkaEngineErr
}
