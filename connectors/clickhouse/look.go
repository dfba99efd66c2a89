package clickhouse

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const (
	lookLife = time.Second
	// mostTargets bounds the names kept of tables that do not exist, which messages can make up.
	mostTargets = 2_000
	// mostRefreshed keeps the query for many tables within the server's max_query_size.
	mostRefreshed = 100
)

// TableState is one view of a target, through one address.
type TableState struct {
	// Table is the same pointer until something in it changes.
	Table *column.Table
	Dedup DedupState
	// SplitsRows is set if a row's values decide its partition or shard in some table, and so which token covers it.
	SplitsRows bool

	endpoint *endpoint
	release  *release
	survey   *survey
}

// target shares the looks at one table between callers.
type target struct {
	latest atomic.Pointer[sighting]
	// turn is held by the caller that reads, and guards the inspector.
	turn      chan struct{}
	inspector inspector
}

type sighting struct {
	look TableState
	err  error
	// began is before the server was asked.
	began time.Time
}

// Inspect returns a look that is at most a second old and was read after since.
func (c *Client) Inspect(ctx context.Context, name dbname.Table, since time.Time) (TableState, error) {
	oldest := time.Now().Add(-lookLife)
	return c.lookUnless(ctx, name, func(s *sighting) bool { return s.began.After(since) && s.began.After(oldest) })
}

// InspectNow returns a look that was read after the call began.
func (c *Client) InspectNow(ctx context.Context, name dbname.Table) (TableState, error) {
	return c.Inspect(ctx, name, time.Now())
}

// InspectForResend is FreshLook through an address whose tables still remember the tokens of then, if there is
// one. A lost reply moves the client on to the next replica, whose views may not know them.
func (c *Client) InspectForResend(ctx context.Context, name dbname.Table, then DedupState) (TableState, error) {
	look, err := c.InspectNow(ctx, name)
	if err != nil || len(then.Views) == 0 || then.CheckResendSafe(look.Dedup) == nil {
		return look, err
	}
	for i, e := range c.endpoints {
		if e == look.endpoint {
			continue
		}
		if other, err := (&inspector{name: name}).look(ctx, e); err == nil && then.CheckResendSafe(other.Dedup) == nil {
			c.preferred.Store(int32(i))
			return c.InspectNow(ctx, name)
		}
	}
	return look, nil
}

// Table returns the table of the latest look, however old.
func (c *Client) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	oldest := time.Now().Add(-lookLife)
	look, err := c.lookUnless(ctx, name, func(s *sighting) bool { return s.err == nil || s.began.After(oldest) })
	return look.Table, err
}

func (c *Client) lookUnless(ctx context.Context, name dbname.Table, serves func(*sighting) bool) (TableState, error) {
	t := c.target(name)
	if s := t.latest.Load(); s != nil && serves(s) {
		return s.look, s.err
	}
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return TableState{}, ctx.Err()
	}
	if s := t.latest.Load(); s != nil && serves(s) {
		return s.look, s.err
	}
	s := &sighting{began: time.Now()}
	s.err = c.failover(ctx, func(e *endpoint) (err error) {
		s.look, err = t.inspector.look(ctx, e)
		return err
	})
	// One caller's cancellation says nothing to the others.
	if ctx.Err() == nil {
		t.latest.Store(s)
	}
	return s.look, s.err
}

// Refresh renews in one query the looks at many tables, so that Look with the same since finds them
// ready. It leaves to Look the tables that are new, and whatever goes wrong.
func (c *Client) Refresh(ctx context.Context, names []dbname.Table, since time.Time) {
	// A look that is about to expire might do so before the caller has come to it.
	oldest := time.Now().Add(-lookLife / 2)
	var stale []*target
	for _, name := range names {
		t := c.target(name)
		if s := t.latest.Load(); s != nil && s.err == nil && (!s.began.After(since) || !s.began.After(oldest)) {
			stale = append(stale, t)
		}
	}
	for some := range slices.Chunk(stale, mostRefreshed) {
		if len(some) > 1 {
			refresh(ctx, c.endpoints[c.preferred.Load()], some)
		}
	}
}

// refresh holds no turn while it asks, so that one table's trouble keeps nobody from the others.
func refresh(ctx context.Context, e *endpoint, targets []*target) {
	ctx, cancel := context.WithTimeout(ctx, lookLife)
	defer cancel()
	asked := questions{}
	for _, t := range targets {
		if s := t.latest.Load(); s != nil && s.err == nil {
			maps.Copy(asked, s.look.survey.snapshot.wanted)
		}
	}
	began := time.Now()
	shared, err := e.readSnapshot(ctx, asked)
	if err != nil {
		return
	}
	for _, t := range targets {
		select {
		case t.turn <- struct{}{}:
		default:
			continue
		}
		if s := t.latest.Load(); s != nil && s.began.Before(began) {
			t.inspector.given = shared
			if look, err := t.inspector.look(ctx, e); err == nil {
				// Unless it was forgotten meanwhile.
				t.latest.CompareAndSwap(s, &sighting{look: look, began: began})
			} else {
				t.latest.Store(nil)
			}
		}
		<-t.turn
	}
}

func (c *Client) target(name dbname.Table) *target {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.targets[name] == nil {
		if len(c.targets) >= mostTargets {
			maps.DeleteFunc(c.targets, func(_ dbname.Table, t *target) bool {
				s := t.latest.Load()
				return s != nil && isNoTable(s.err)
			})
		}
		c.targets[name] = &target{turn: make(chan struct{}, 1), inspector: inspector{name: name}}
	}
	return c.targets[name]
}

// forget makes the next caller look again.
func (c *Client) forget(name dbname.Table) { c.target(name).latest.Store(nil) }

// Preflight returns every reason why the table cannot be loaded, through any of the addresses that
// answer. It writes nothing. The table is returned whenever it could be read.
func (c *Client) Preflight(ctx context.Context, name dbname.Table) (*column.Table, []error) {
	var table *column.Table
	var first DedupState
	var all survey
	unreachable := errNoAddress
	for _, e := range c.endpoints {
		look, err := (&inspector{name: name}).inspect(ctx, e)
		if err == nil {
			err = look.checkGrants(ctx)
		}
		if err == nil {
			err = look.checkReadable(ctx)
		}
		if err != nil && fault.KindOf(err) == fault.Transient {
			unreachable = err
			continue
		} else if err != nil {
			all.add(err)
		}
		if look.Table == nil {
			continue
		}
		if table == nil {
			table, first = look.Table, look.Dedup
		}
		if c.opts.AtLeastOnce {
			continue
		}
		for _, problem := range look.survey.problems {
			if _, ok := errors.AsType[*mendable](problem); !ok || !c.opts.Prepare {
				all.add(problem)
			}
		}
		if !first.Unproven && !look.Dedup.Unproven && storesOf(first.Tables) != storesOf(look.Dedup.Tables) {
			all.refuse("the addresses in clickhouse.url are not replicas of the same %s and its views' tables; "+
				"give those of one shard, or load into a Distributed table", name)
		}
	}
	if table == nil && all.problems == nil {
		return nil, []error{unreachable}
	}
	return table, all.problems
}
