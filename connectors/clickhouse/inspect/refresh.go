package inspect

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/internal/dbname"
)

// Refresh renews the states of many tables with one query, so that Inspect with the same since finds them cached.
// Tables that have not been read before, and all errors, are left to Inspect.
func (in *Inspector) Refresh(ctx context.Context, names []dbname.Table, since time.Time) {
	// A state that is about to expire might do so before the caller gets to it.
	oldest := time.Now().Add(-maxStateAge / 2)
	var stale []*target
	for _, name := range names {
		t := in.target(name)
		if c := t.latest.Load(); c != nil && c.err == nil && (!c.isAfter(since) || !c.isAfter(oldest)) {
			stale = append(stale, t)
		}
	}
	for targets := range slices.Chunk(stale, maxRefreshed) {
		if len(targets) > 1 {
			refresh(ctx, in.serverAt(in.client.Preferred()), targets)
		}
	}
}

// refresh holds no target's lock during the shared query, so that a table which is slow to read does not block the
// callers of the others.
func refresh(ctx context.Context, server *Server, targets []*target) {
	ctx, cancel := context.WithTimeout(ctx, maxStateAge)
	defer cancel()
	lookups := catalog.Lookups{}
	for _, t := range targets {
		if c := t.latest.Load(); c != nil && c.err == nil {
			maps.Copy(lookups, c.state.Graph.Snapshot.Needed)
		}
	}
	began := time.Now()
	shared, err := catalog.ReadSnapshot(ctx, server.Endpoint, lookups)
	if err != nil {
		return
	}
	for _, t := range targets {
		t.refreshFrom(ctx, server, shared, began)
	}
}

// refreshFrom does nothing if another caller is reading the table, or has read it since began.
func (t *target) refreshFrom(ctx context.Context, server *Server, shared *catalog.Snapshot, began time.Time) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	default:
		return
	}
	old := t.latest.Load()
	if old == nil || !old.began.Before(began) {
		return
	}
	t.reader.preloaded = shared
	state, err := t.reader.readLoadable(ctx, server)
	if err != nil {
		t.latest.Store(nil)
		return
	}
	// The swap fails if the table was invalidated in the meantime.
	t.latest.CompareAndSwap(old, &cachedState{state: state, began: began})
}
