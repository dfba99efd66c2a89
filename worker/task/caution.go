package task

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/internal/dbname"
)

// cautionStep is how long a caution also serves for later blocks, which bounds their number.
const cautionStep = 10 * time.Second

// cautionsFor returns the witnesses of a table's cautions that are in force at now, by the server's clock.
func (t *Task) cautionsFor(table dbname.Table, now clickhouse.DedupState) (witnesses []clickhouse.DedupState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, caution := range slices.Concat(t.assignment.Ledger.LateInsertGuards, t.cautions) {
		var w clickhouse.DedupState
		if caution.Table == table && json.Unmarshal(caution.DedupState, &w) == nil && now.Time.Before(w.Time.Add(w.MaxInsertDelay()+cautionStep)) {
			witnesses = append(witnesses, w)
		}
	}
	return witnesses
}

// heedCautions refuses a new block that could push the token of a late insert out of the window.
func (t *Task) heedCautions(k *block) error {
	for _, w := range t.cautionsFor(k.Table, k.witness.DedupState) {
		if !w.HasHeadroom(k.witness.DedupState) {
			return fmt.Errorf("an unanswered insert into %s may still land, so loading waits up to %s rather than "+
				"use over half of the table's deduplication window; a larger window avoids this", k.Table, w.MaxInsertDelay())
		}
	}
	return nil
}

// caution tells every task, before a resend, that an unanswered attempt may still land. Room in the
// window is counted from a witness that is no newer than the token.
func (t *Task) caution(ctx context.Context, k *block, from, now clickhouse.DedupState) error {
	if !k.unanswered {
		return nil
	}
	err := t.storeCaution(ctx, k.Table, from, now)
	k.unanswered = err != nil
	return err
}

func (t *Task) storeCaution(ctx context.Context, table dbname.Table, from, now clickhouse.DedupState) error {
	from.Time = now.Time
	from.ReceiveSeconds = max(from.ReceiveSeconds, now.ReceiveSeconds)
	serves := func(w clickhouse.DedupState) bool {
		return now.Time.Sub(w.Time) < cautionStep &&
			slices.EqualFunc(w.Tables, from.Tables, func(a, b clickhouse.StorageTable) bool { return a.UUID == b.UUID && a.Count <= b.Count })
	}
	if t.Config.ClickHouse.AtLeastOnce || slices.ContainsFunc(t.cautionsFor(table, now), serves) {
		return nil
	}
	witness, err := json.Marshal(from)
	if err != nil {
		return err
	}
	// Until only has the caution dropped, so it allows for the workers' clocks to differ.
	caution := coordinator.LateInsertGuard{Table: table, DedupState: witness, Until: time.Now().UTC().Add(2 * from.MaxInsertDelay())}
	if err := t.Store.AddLateInsertGuard(ctx, caution); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cautions = append(slices.DeleteFunc(t.cautions, func(c coordinator.LateInsertGuard) bool { return time.Now().After(c.Until) }), caution)
	return nil
}
