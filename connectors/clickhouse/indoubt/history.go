package indoubt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/transport"
)

var (
	// ErrTokensLost says that a table may have forgotten a token, although it has kept the rows.
	ErrTokensLost = errors.New("the table may have forgotten the block's token")
	// ErrPartsMoved says that, in addition, the rows may be outside the table and could come back.
	ErrPartsMoved = fmt.Errorf("%w, and its rows may be elsewhere", ErrTokensLost)
)

// tableChanges holds what the tables themselves show of operations that make them forget tokens. Each of these has
// harmless causes too, and only the query log shows which it was.
type tableChanges struct {
	// partsRemoved can be from DETACH, MOVE or REPLACE, or harmlessly from DROP, TRUNCATE, DELETE, a TTL or a merge.
	partsRemoved bool
	// maybeAttached says that parts may have been attached under new block numbers.
	maybeAttached bool
	// maybeAltered says that a table's definition may have been written.
	maybeAltered bool
	// alteredBack says that a definition was written, and is the same as before.
	alteredBack bool
	// removesRows says that a table's TTL or merges can remove all the rows of a part.
	removesRows bool
}

// CheckHistory looks for operations that a dedup.State cannot show, because they leave a table looking as it did
// before: DETACH and ATTACH, MOVE or REPLACE PARTITION, and lowering a window and raising it again. It returns
// ErrTokensLost or ErrPartsMoved if one may have happened since then. Any other error means that a query failed.
func CheckHistory(ctx context.Context, servers []*inspect.Server, now inspect.TableState, then dedup.State) error {
	changes, err := readTableChanges(ctx, now, then)
	if err != nil {
		return err
	}
	needsExplaining := changes.partsRemoved || changes.maybeAttached || changes.maybeAltered
	logged, err := readLoggedEffects(ctx, servers, now, then, needsExplaining)
	if err != nil {
		return err
	}
	removalExplained := logged.has(dropsParts) || (changes.removesRows && logged.complete)
	switch {
	case logged.has(movesParts):
		return fmt.Errorf("a partition was moved or replaced, so %w", ErrPartsMoved)
	case logged.has(detachesParts) && mayHaveDetachedParts(ctx, now):
		return fmt.Errorf("parts were detached, so %w", ErrPartsMoved)
	case logged.has(detachesParts):
		return fmt.Errorf("parts were detached and attached, so %w", ErrTokensLost)
	case changes.partsRemoved && !removalExplained:
		return fmt.Errorf("parts were removed, and system.query_log does not show how, so %w", ErrPartsMoved)
	case changes.maybeAttached && !logged.complete:
		return fmt.Errorf("without the system.query_log of each replica, ATTACH PARTITION cannot be ruled out, so %w",
			ErrPartsMoved)
	case logged.has(lowersWindow):
		return fmt.Errorf("a deduplication window was lowered, so %w", ErrTokensLost)
	case changes.alteredBack && !logged.has(altersTable):
		return fmt.Errorf("a table was altered and altered back, and system.query_log does not show how, so %w",
			ErrTokensLost)
	}
	return nil
}

func readTableChanges(ctx context.Context, now inspect.TableState, then dedup.State) (tableChanges, error) {
	var changes tableChanges
	for _, n := range now.Graph.StorageNodes() {
		isNode := func(t dedup.StorageTable) bool { return t.Name == n.String() }
		before := slices.IndexFunc(then.Tables, isNode)
		after := slices.IndexFunc(now.Dedup.Tables, isNode)
		if before < 0 || after < 0 {
			continue
		}
		if err := changes.add(ctx, now.Server, n, then.Tables[before], now.Dedup.Tables[after]); err != nil {
			return changes, err
		}
	}
	return changes, nil
}

// add compares two states of one table, and reads its parts.
func (c *tableChanges) add(
	ctx context.Context, server *inspect.Server, n *catalog.Node, then, now dedup.StorageTable,
) error {
	c.removesRows = c.removesRows || n.MayRemoveRows()
	if then.Server == now.Server && then.Modified > 0 {
		// Modified is in whole seconds, so a change in the same second as the first state could be before or after it.
		c.maybeAltered = c.maybeAltered || now.Modified >= then.Clock/1000
		if now.Modified != then.Modified && now.Statement == then.Statement {
			c.alteredBack = true
		}
	}
	if !n.IsReplicated() {
		return c.addPlain(ctx, server, n, then)
	}
	// Only growth counts. The sum falls when a replica fetches an early part that it lacked.
	c.maybeAttached = c.maybeAttached || now.FirstBlocks > then.FirstBlocks
	// A replica covers the parts that it removes with an empty part. That shows a removal even if the partition is back,
	// but only until the replica's next clean-up.
	sql := fmt.Sprintf("SELECT [name] AS row FROM system.parts WHERE %s AND rows = 0 "+
		"AND modification_time >= toDateTime(%d) LIMIT 1", catalog.WhereTable(n.Name), then.Clock/1000)
	emptyParts, err := server.Query(ctx, n.OnOneServer(sql))
	c.partsRemoved = c.partsRemoved || now.Partitions < then.Partitions || len(emptyParts) > 0
	return err
}

// addPlain reads the block numbers of a plain table, which has one sequence for all its partitions. A partition that is
// attached gets new numbers, so it looks like a new partition and leaves a gap where its old numbers were.
func (c *tableChanges) addPlain(
	ctx context.Context, server *inspect.Server, n *catalog.Node, then dedup.StorageTable,
) error {
	sql := "SELECT [toString(min(min_block_number)), toString(max(max_block_number))] AS row " +
		"FROM system.parts WHERE " + catalog.WhereTable(n.Name) + " AND active AND rows > 0 GROUP BY partition_id"
	rows, err := server.Query(ctx, n.OnOneServer(sql))
	if err := cmp.Or(err, transport.CheckWidth(rows, 2)); err != nil {
		return err
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(transport.Int(a[0]), transport.Int(b[0])) })
	var oldPartitions int64
	covered := then.Count
	for _, row := range rows {
		first, last := transport.Int(row[0]), transport.Int(row[1])
		if first <= then.Count {
			oldPartitions++
		}
		c.maybeAttached = c.maybeAttached || first > covered+1
		covered = max(covered, last)
	}
	c.partsRemoved = c.partsRemoved || oldPartitions < then.Partitions
	return nil
}

// mayHaveDetachedParts reports whether any table has parts that a user has detached, or cannot be queried about it.
func mayHaveDetachedParts(ctx context.Context, now inspect.TableState) bool {
	for _, n := range now.Graph.StorageNodes() {
		sql := "SELECT [name] AS row FROM system.detached_parts WHERE " + catalog.WhereTable(n.Name) +
			" AND ifNull(reason, '') IN ('', 'attaching') LIMIT 1"
		if rows, err := now.Server.Query(ctx, n.OnOneServer(sql)); err != nil || len(rows) > 0 {
			return true
		}
	}
	return false
}
