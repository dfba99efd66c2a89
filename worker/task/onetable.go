package task

import (
	"errors"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/fault"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/decode"
)

// A block normally goes to its table, and through the views to theirs. Once some of those tables have it and others do
// not, it is divided into one block for each table that lacks it. A record that one of these tables rejects becomes a
// dead letter that names the tables which have it, and a replay divides its block in the same way.

// oneTable says to which table a divided block goes.
type oneTable struct {
	Route clickhouse.Route `json:"route"`
	// Except lists the table's partitions that have their rows already.
	Except []string `json:"except,omitempty"`
	// All lists every route that the rows had when the block was divided.
	All []clickhouse.Route `json:"all"`
	// Identities is dedup.Loaded.Identities for those.
	Identities map[string]string `json:"identities,omitempty"`
	// Counted is set for the one block of the division whose rows count as loaded.
	Counted bool `json:"counted,omitempty"`
}

// limit returns the state of just the tables that the block is for.
func (k *block) limit(state clickhouse.TableState) (clickhouse.TableState, error) {
	only := k.dedup.Only
	if only == nil {
		return state, nil
	}
	if state.Dedup.Unproven {
		return state, fault.Setupf("only %s lacks some rows, and it cannot be given them alone: %w",
			only.Route, dedup.ErrUnproven)
	}
	route, exists := only.Route.Successor(only.All, state.Dedup.Routes())
	if !exists {
		return state, errNoDestination
	}
	return state.LimitedTo(route), nil
}

func (k *block) partitionsToOmit() []string {
	if k.dedup.Only == nil {
		return nil
	}
	return k.dedup.Only.Except
}

// rowsToCount keeps the rows of a divided block from being counted once for each table.
func (k *block) rowsToCount(rows int) int {
	if k.dedup.Only != nil && !k.dedup.Only.Counted {
		return 0
	}
	return rows
}

// sharesTableWith reports whether some table gets the rows of both blocks.
func (k *block) sharesTableWith(other *block) bool {
	a, b := k.dedup.Only, other.dedup.Only
	return k.Table == other.Table && (a == nil || b == nil || a.Route == b.Route)
}

// divide replaces the block by one for each table that lacks rows. The caller holds the lock.
func (a *blockAttempt) divide(lacking []indoubt.Finding) error {
	k := a.block
	var rest []*block
	for i, f := range lacking {
		now := a.table.Dedup
		only := oneTable{Route: f.Route, All: now.Routes(), Identities: now.Identities(), Counted: i == 0}
		if k.dedup.Only != nil {
			only = *k.dedup.Only
		}
		if f.Presence == indoubt.Some {
			only.Except = slices.Concat(only.Except, f.Partitions)
		}
		record := dedupRecord{MultiTable: k.dedup.MultiTable, Rules: currentRules, Only: &only}
		part := &block{Block: k.Block, dedup: record}
		if err := part.setDedupState(now.Only(f.Route)); err != nil {
			return err
		}
		rest = append(rest, part)
	}
	a.batch.replaceBlock(k, rest)
	a.task.journal.writeSoon()
	return retryNow{errors.New("the block has been divided among the tables that lack it")}
}

// leaveOutLoadedTables divides the blocks of a replay whose records some tables have already.
func (f *firstAttempt) leaveOutLoadedTables(attempts []*blockAttempt) error {
	loaded, err := dedup.ParseLoaded(f.segments[0].LoadedInto)
	if err != nil {
		return fault.Setupf("a dead letter's list of the tables that have its record is not valid: %w", err)
	}
	if slices.ContainsFunc(attempts, (*blockAttempt).isUnproven) {
		return fault.Setupf("some tables have the replayed records already, and the others cannot be given them alone: %w",
			dedup.ErrUnproven)
	}
	f.task.mu.Lock()
	defer f.task.mu.Unlock()
	for _, a := range attempts {
		var lacking []indoubt.Finding
		for _, route := range a.table.OnOneShard(loaded.StillLacking(a.table.Dedup)) {
			lacking = append(lacking, indoubt.Finding{Route: route, Presence: indoubt.None})
		}
		err = worseError(err, a.divide(lacking))
	}
	return err
}

// markBad marks a record for a table as bad, and notes which tables have it already. It does nothing and returns
// false while a divided block may or may not have given a table the record. The batch may be nil. The caller holds
// the lock.
func (b *batch) markBad(p *partition, offset int64, table dbname.Table, cause error) bool {
	var loaded dedup.Loaded
	for _, k := range b.blocksWith(p.id, offset) {
		if only := k.dedup.Only; only != nil && k.Table == table {
			if k.mayHaveLanded() || len(only.Except) > 0 {
				return false
			}
			loaded.Into = slices.Clone(only.All)
			loaded.Identities = only.Identities
			loaded.Lacking = append(loaded.Lacking, only.Route)
		}
	}
	p.markBad(offset, cause)
	lacks := func(r clickhouse.Route) bool { return slices.Contains(loaded.Lacking, r) }
	if loaded.Into = slices.DeleteFunc(loaded.Into, lacks); len(loaded.Into) > 0 {
		b.notePartlyLoaded(p.id, offset, loaded.String())
	}
	return true
}

func (b *batch) blocksWith(id topic.Partition, offset int64) []*block {
	if b == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.blocks), func(k *block) bool { return !b.covers(k, id, offset) })
}

func (b *batch) notePartlyLoaded(id topic.Partition, offset int64, loadedInto string) {
	// Snapshots of the journal share the list.
	b.PartlyLoaded = slices.Clone(b.PartlyLoaded)
	for i, group := range b.PartlyLoaded {
		if partitionOf(group) == id && group.LoadedInto == loadedInto {
			b.PartlyLoaded[i].Offsets = append(group.Offsets, offset)
			return
		}
	}
	b.PartlyLoaded = append(b.PartlyLoaded, coordinator.PartlyLoaded{
		Topic: id.Topic, Partition: id.Number, Offsets: []int64{offset}, LoadedInto: loadedInto,
	})
}

// addLoadedTables writes into the dead letters which tables have their records. The caller holds the lock.
func (b *batch) addLoadedTables(segments decode.Segments) {
	for _, group := range b.PartlyLoaded {
		offsets := slices.Sorted(slices.Values(group.Offsets))
		for _, s := range segments {
			for i, dead := range s.DeadLetters {
				if _, found := slices.BinarySearch(offsets, dead.Offset); found && s.Partition == partitionOf(group) {
					s.DeadLetters[i].LoadedInto = group.LoadedInto
				}
			}
		}
	}
}

func partitionOf(group coordinator.PartlyLoaded) topic.Partition {
	return topic.Partition{Topic: group.Topic, Number: group.Partition}
}
