package task

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/internal/dbname"
)

// guardReuseTime is how long a guard also serves later blocks, which limits the number of guards.
const guardReuseTime = 10 * time.Second

// lateInsertGuards keeps a table from forgetting a token while an insert with that token may still land.
//
// An insert that got no reply can land after its resend, which is harmless only while the token is in the table's
// deduplication window. So before the resend a guard goes into the ledger. While it is in force, the connector's
// tasks together use at most half of the window.
type lateInsertGuards struct {
	store       Store
	atLeastOnce bool
	ledger      func() coordinator.Ledger

	mu sync.Mutex
	// own are the guards that this task has stored, which its copy of the ledger may not show yet.
	own []coordinator.LateInsertGuard
}

// inForce returns the states from which a table's guards count. now gives the time by the server's clock.
func (g *lateInsertGuards) inForce(table dbname.Table, now clickhouse.DedupState) (states []clickhouse.DedupState) {
	stored := g.ledger().LateInsertGuards
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, guard := range slices.Concat(stored, g.own) {
		var state clickhouse.DedupState
		if guard.Table != table || json.Unmarshal(guard.DedupState, &state) != nil {
			continue
		}
		if expires := state.Time.Add(state.MaxInsertDelay() + guardReuseTime); now.Time.Before(expires) {
			states = append(states, state)
		}
	}
	return states
}

// checkDedupHeadroom fails if a new block could push the token of a late insert out of the table's window.
func (g *lateInsertGuards) checkDedupHeadroom(table dbname.Table, now clickhouse.DedupState) error {
	for _, state := range g.inForce(table, now) {
		if !state.HasHeadroom(now) {
			return fmt.Errorf("an unanswered insert into %s may still land, so loading waits up to %s rather than "+
				"use over half of the table's deduplication window; a larger window avoids this", table, state.MaxInsertDelay())
		}
	}
	return nil
}

// add stores a guard that lasts from now and counts tokens from countFrom, unless a recent one does as much.
func (g *lateInsertGuards) add(ctx context.Context, table dbname.Table, countFrom, now clickhouse.DedupState) error {
	state := countFrom
	state.Time = now.Time
	state.ReceiveSeconds = max(countFrom.ReceiveSeconds, now.ReceiveSeconds)
	isAsStrict := func(a, b clickhouse.StorageTable) bool { return a.UUID == b.UUID && a.Count <= b.Count }
	suffices := func(existing clickhouse.DedupState) bool {
		return now.Time.Sub(existing.Time) < guardReuseTime && slices.EqualFunc(existing.Tables, state.Tables, isAsStrict)
	}
	if g.atLeastOnce || slices.ContainsFunc(g.inForce(table, now), suffices) {
		return nil
	}
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	// Until only says when the guard may be deleted. It is generous, since the workers' clocks may differ.
	until := time.Now().UTC().Add(2 * state.MaxInsertDelay())
	guard := coordinator.LateInsertGuard{Table: table, DedupState: encoded, Until: until}
	if err := g.store.AddLateInsertGuard(ctx, guard); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.own = slices.DeleteFunc(g.own, func(old coordinator.LateInsertGuard) bool { return time.Now().After(old.Until) })
	g.own = append(g.own, guard)
	return nil
}
