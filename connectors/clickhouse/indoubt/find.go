package indoubt

import (
	"context"
	"errors"
	"strings"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/topic"
)

const findTimeout = 2 * time.Minute

// Search looks for a block that may have landed.
type Search struct {
	Block
	State inspect.TableState
	// Tokens has a check for each of State.Destinations.
	Tokens []dedup.TokenCheck
	Body   column.Body
	// Origin is set if the target table has columns that identify each row's record. Ranges are the block's.
	Origin *column.Origin
	Ranges []topic.Range
	// RandomShard is the shard to which the token sends a block that is sharded at random, or else 0.
	RandomShard int64

	// OtherValues is set if an insert may have had other values for the same records.
	OtherValues bool
	// MayHaveCopies is set if an earlier load may have left the same rows, or parts may have got new block numbers.
	MayHaveCopies bool
	// PartsMoved is set if rows that have landed may be outside their table.
	PartsMoved bool
	// RowsOnly leaves out the part log, and does not wait for a replica that lags.
	RowsOnly bool
}

// FindBlock returns the evidence of each of State.Destinations. It fails only if trying again may help.
func FindBlock(ctx context.Context, servers []*inspect.Server, s Search) ([]Evidence, error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	const sql = "SELECT toString(getSetting('insert_quorum')) IN ('0', '1')"
	noQuorum, err := s.State.Server.QueryValue(ctx, sql, s.State.Release.Insert)
	if err != nil {
		return nil, err
	}
	tables := s.State.Destinations()
	all := make([]Evidence, len(tables))
	for i, table := range tables {
		t := tableSearch{Search: s, table: table, check: s.Tokens[i]}
		if all[i], err = t.run(ctx); err != nil {
			return nil, err
		}
		all[i].HasQuorum = noQuorum != "1" && table.IsReplicated()
	}
	for i, table := range tables {
		t := tableSearch{Search: s, table: table, check: s.Tokens[i]}
		if t.needsPartLog(all[i]) {
			t.addPartLog(ctx, servers, &all[i], all)
		}
	}
	return all, ctx.Err()
}

// tableSearch is a Search of one table.
type tableSearch struct {
	Search
	table *catalog.Node
	check dedup.TokenCheck
}

// run gathers all evidence but that of the part log.
func (t tableSearch) run(ctx context.Context) (Evidence, error) {
	then, now := t.check.Then, t.check.Now
	e := Evidence{
		Route:         now.Route(),
		KeysChanged:   t.OtherValues || now.KeyFromJoin != "" || (then != nil && then.Keys != now.Keys),
		MergesRepeats: strings.HasSuffix(t.table.Engine, "ReplacingMergeTree"),
		LogGap:        "system.part_log was not read",
	}
	switch {
	case t.table.Cluster != "" && t.Since.Shards != t.State.Dedup.Shards:
		e.Unsearched = "the rows may have gone to other shards"
		return e, nil
	case t.table.Cluster != "" && t.RandomShard != 0 && t.RandomShard != t.table.Shard:
		e.PartitionsKnown = true
		return e, nil
	case t.isUnchanged() && now.Count == then.Count && now.Partitions == then.Partitions && now.Shared == "":
		e.NoNewParts = true
	}
	err := t.searchRows(ctx, &e)
	if err != nil && fault.KindOf(err) == fault.Transient && !errors.Is(err, offsets.ErrReplicaLags) &&
		!transport.HasCode(err, transport.CodeTimeout, transport.CodeMemoryLimit) {
		return e, err
	}
	if err != nil {
		e.Unsearched = "the search failed: " + fault.Public(err)
	}
	return e, nil
}

// isUnchanged reports whether the table is the one of the first insert, with its parts and their block numbers.
func (t tableSearch) isUnchanged() bool {
	then := t.check.Then
	return then != nil && then.IsSameTable(t.check.Now) && !then.Renumbered && !t.PartsMoved
}

// hasSameRows reports whether the table would get the same rows of the block as at the first insert.
func (t tableSearch) hasSameRows() bool {
	then, now := t.check.Then, t.check.Now
	if then == nil || t.OtherValues || !t.State.GetsSameRows(t.table) {
		return false
	}
	// The first release stored only the target table's definition.
	sameColumns := then.Columns == now.Columns || (t.table.Parent == nil && t.Since.SameDefinition(t.State.Dedup))
	return sameColumns && then.Queries == now.Queries
}

// needsPartLog is false if the rows have decided every partition beyond doubt.
func (t tableSearch) needsPartLog(e Evidence) bool {
	if t.RowsOnly || (t.table.Cluster != "" && t.Since.Shards != t.State.Dedup.Shards) {
		return false
	}
	presence := e.Conclude("").Presence
	if presence == None || (e.PartitionsKnown && len(e.Partitions) == 0) {
		return false
	}
	return presence == Unknown || !t.usesOrigin() || t.MayHaveCopies
}

func (t tableSearch) usesOrigin() bool { return t.Origin != nil && t.check.Now.Views == "" }
