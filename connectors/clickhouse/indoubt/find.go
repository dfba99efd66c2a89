package indoubt

import (
	"context"
	"errors"
	"slices"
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

	// FewerRows is set if Body may lack rows that an insert had, as after compaction.
	FewerRows bool
	// Resent is set if a resend with the block's token has succeeded, so that every table has the token.
	Resent bool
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
		Route:       now.Route(),
		KeysChanged: t.OtherValues || now.KeyFromJoin != "" || (then != nil && then.Keys != now.Keys),
		LogGap:      "system.part_log was not read",
	}
	if t.table.Cluster != "" && t.Since.Shards != t.State.Dedup.Shards {
		e.Unsearched = "the rows may have gone to other shards"
		return e, nil
	}
	e.MergesRepeats = !e.KeysChanged && t.mergesRepeats()
	switch {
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

// hasSameDefinitions reports whether the columns and the views on the table's route are those of the first insert.
func (t tableSearch) hasSameDefinitions() bool {
	then, now := t.check.Then, t.check.Now
	if then == nil {
		return false
	}
	// The first release stored only the target table's definition.
	sameColumns := then.Columns == now.Columns || (t.table.Parent == nil && t.Since.SameDefinition(t.State.Dedup))
	return sameColumns && then.Queries == now.Queries
}

// hasSameInput reports whether the views before the table get the rows that they got at the first insert.
func (t tableSearch) hasSameInput() bool {
	return t.hasSameDefinitions() && !t.OtherValues && (!t.FewerRows || t.check.Now.Views == "")
}

// mergesRepeats reports whether the table would merge a repeated row into the one that it has.
func (t tableSearch) mergesRepeats() bool {
	differs := func(name string) bool { return !t.State.IsRepeatable(t.table, name) }
	return strings.HasSuffix(t.table.Engine, "ReplacingMergeTree") && t.hasSameInput() &&
		!slices.ContainsFunc(t.table.SortingKey.Names(), differs)
}

// sharesTable reports whether the table gets the block's rows by several routes, now or at the first insert.
func (t tableSearch) sharesTable() bool {
	return t.countRoutes(t.Since) > 1 || t.countRoutes(t.State.Dedup) > 1
}

func (t tableSearch) countRoutes(state dedup.State) (routes int) {
	for _, table := range state.Tables {
		if table.Name == t.check.Now.Name {
			routes++
		}
	}
	return routes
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
