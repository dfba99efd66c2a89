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

func (s *sink) InsertFinished(ctx context.Context, token string, _ clickhouse.DedupState) (bool, error) {
	return call(ctx, s.runner, "query log", func() (bool, error) {
		if s.world.finished[token] {
			s.world.reach("found in the query log")
		}
		return s.world.finished[token], nil
	})
}

// DryRun checks the constraint that the table had when it was inspected, and not a newer one.
func (s *sink) DryRun(
	ctx context.Context, state clickhouse.TableState, body column.Body,
) ([]clickhouse.RejectedRow, error) {
	name := "dry run " + state.Table.Name.Name
	return call(ctx, s.runner, name, func() (rejected []clickhouse.RejectedRow, _ error) {
		t, err := s.connect(state.Table.Name)
		if err != nil || state.Dedup.Definition == state.Table.Columns[2].Type {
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
		w.logf("block for %s: %v", t.table.Name.Name, rows)
	}
	if w.blocks[u.token] != nil {
		w.reach("resend")
	}
	w.blocks[u.token] = rows
	for _, r := range rows {
		r.sentUnder = append(r.sentUnder, u.token)
	}
	parts := days(rows)
	whole := func() {
		w.write(t, u.token, rows, parts)
		w.writeView(t, u, rows, parts)
		w.finished[u.token] = w.hasLanded(u.token) && w.oneIn(3)
	}
	switch {
	case !w.end(u):
		return clickhouse.Unanswered, errCut
	case t.tooManyParts || w.fault("too many parts", 6):
		return clickhouse.Untouched, errors.New("too many parts")
	case slices.ContainsFunc(rows, u.rejects):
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
			}
		})
		return clickhouse.Unanswered, errCut
	case w.fault("partial insert", 8):
		w.write(t, u.token, rows, parts[:w.rand.IntN(len(parts)+1)])
		w.writeView(t, u, rows, parts[:w.rand.IntN(len(parts)+1)])
		return clickhouse.Failed, errors.New("memory limit exceeded")
	case w.fault("crash in an insert", 12):
		n := w.rand.IntN(len(parts))
		w.write(t, u.token, rows, parts[:n])
		if !w.replicated && w.remember(t, u.token, parts[n]) {
			w.reach("token kept, part lost")
		}
		w.restartServer()
		return clickhouse.Unanswered, errCut
	}
	whole()
	return clickhouse.Landed, nil
}

func (r sentRow) String() string { return fmt.Sprint(r.message, "#", r.id) }

func (s *sink) CheckKafkaEngines(context.Context, map[string]dbname.Table) error {
	s.world.queries.Add(1)
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.world.kafkaEngineErr
}
