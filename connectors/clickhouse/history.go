package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
)

var (
	// ErrTokensLost says that a table may have forgotten a token, though it has kept the rows.
	ErrTokensLost = errors.New("the table may have forgotten the block's token")
	// ErrPartsMoved says that rows may also be out of the table, and could come back.
	ErrPartsMoved = fmt.Errorf("%w, and its rows may be elsewhere", ErrTokensLost)
)

// signs are what the tables themselves show of changes that make them forget tokens. Each has harmless
// causes too, which only the query log can tell from the others.
type signs struct {
	// removed: parts are gone, by DETACH, MOVE or REPLACE, or else by DROP, TRUNCATE, DELETE, a TTL or a merge.
	removed bool
	// unclear: parts may have been attached under new numbers.
	unclear bool
	// altered: the table's definition may have been written. undone: it was, and is as it was before.
	altered, undone bool
	// shrinks: a TTL or a merge can remove all rows of a part.
	shrinks bool
}

// CheckHistory looks for what a witness cannot show, since it leaves a table looking as before: DETACH
// and ATTACH, MOVE or REPLACE PARTITION, and a window that was lowered and raised again. It returns
// ErrTokensLost or ErrPartsMoved if one may have happened since then, and any other error if it could not ask.
func (c *Client) CheckHistory(ctx context.Context, look TableState, then DedupState) error {
	var s signs
	for _, n := range look.survey.storing() {
		isThis := func(store StorageTable) bool { return store.Name == n.String() }
		before, now := slices.IndexFunc(then.Tables, isThis), slices.IndexFunc(look.Dedup.Tables, isThis)
		if before < 0 || now < 0 {
			continue
		}
		if err := s.read(ctx, look.endpoint, n, then.Tables[before], look.Dedup.Tables[now]); err != nil {
			return err
		}
	}
	log, err := c.readStatements(ctx, look, then, s.removed || s.unclear || s.altered)
	if err != nil {
		return err
	}
	removalExplained := log.has(dropsParts) || s.shrinks && log.complete
	switch {
	case log.has(movesParts):
		return fmt.Errorf("a partition was moved or replaced, so %w", ErrPartsMoved)
	case log.has(detachesParts) && !look.isAllAttached(ctx):
		return fmt.Errorf("parts were detached, so %w", ErrPartsMoved)
	case log.has(detachesParts):
		return fmt.Errorf("parts were detached and attached, so %w", ErrTokensLost)
	case s.removed && !removalExplained:
		return fmt.Errorf("parts were removed, and system.query_log does not show how, so %w", ErrPartsMoved)
	case s.unclear && !log.complete:
		return fmt.Errorf("without the system.query_log of each replica, ATTACH PARTITION cannot be ruled out, so %w", ErrPartsMoved)
	case log.has(lowersWindow):
		return fmt.Errorf("a deduplication window was lowered, so %w", ErrTokensLost)
	case s.undone && !log.has(altersOther):
		return fmt.Errorf("a table was altered and altered back, and system.query_log does not show how, so %w", ErrTokensLost)
	}
	return nil
}

func (s *signs) read(ctx context.Context, e *endpoint, n *node, then, now StorageTable) error {
	s.shrinks = s.shrinks || len(n.ttl) > 0 || n.mergesRows()
	if then.Server == now.Server && then.Modified > 0 {
		// The time of a change is in whole seconds, so one in the witness's own second could be before or after it.
		s.altered = s.altered || now.Modified >= then.Clock/1000
		s.undone = s.undone || now.Modified != then.Modified && now.Statement == then.Statement
	}
	if n.isReplicated() {
		return s.readReplicated(ctx, e, n, then, now)
	}
	return s.readPlain(ctx, e, n, then)
}

// readReplicated goes by block numbers too. A replica also covers the parts that it removes with an
// empty one, which shows more, but only until its next clean-up.
func (s *signs) readReplicated(ctx context.Context, e *endpoint, n *node, then, now StorageTable) error {
	// The sum falls when a replica fetches a first part that it lacked.
	s.unclear = s.unclear || now.FirstBlocks > then.FirstBlocks
	s.removed = s.removed || now.Partitions < then.Partitions
	rows, err := e.query(ctx, n.onOneServer(fmt.Sprintf(
		"SELECT [name] AS row FROM system.parts WHERE %s AND rows = 0 AND modification_time >= toDateTime(%d) LIMIT 1", namesTable(n), then.Clock/1000)))
	s.removed = s.removed || len(rows) > 0
	return err
}

// readPlain goes by block numbers, which a plain table counts through all its partitions. A partition
// that is attached gets new ones: it looks new, and leaves a gap where its old ones were.
func (s *signs) readPlain(ctx context.Context, e *endpoint, n *node, then StorageTable) error {
	rows, err := e.query(ctx, n.onOneServer("SELECT [toString(min(min_block_number)), toString(max(max_block_number))] AS row "+
		"FROM system.parts WHERE "+namesTable(n)+" AND active AND rows > 0 GROUP BY partition_id"))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(rows, func(row []string) bool { return len(row) != 2 }) {
		return errBadReply
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(number(a[0]), number(b[0])) })
	var oldPartitions int64
	covered := then.Count
	for _, row := range rows {
		first, last := number(row[0]), number(row[1])
		if first <= then.Count {
			oldPartitions++
		}
		s.unclear = s.unclear || first > covered+1
		covered = max(covered, last)
	}
	s.removed = s.removed || oldPartitions < then.Partitions
	return nil
}

// isAllAttached reports whether the tables are sure to have no parts that a user has detached.
func (l TableState) isAllAttached(ctx context.Context) bool {
	for _, n := range l.survey.storing() {
		sql := "SELECT [name] AS row FROM system.detached_parts WHERE " + namesTable(n) + " AND ifNull(reason, '') IN ('', 'attaching') LIMIT 1"
		if rows, err := l.endpoint.query(ctx, n.onOneServer(sql)); err != nil || len(rows) > 0 {
			return false
		}
	}
	return true
}

// onOneServer has one server of the site run a query of the column row.
func (s site) onOneServer(sql string) string {
	if s.cluster == "" {
		return sql
	}
	return fmt.Sprintf("SELECT row FROM cluster(%s, view(%s)) WHERE _shard_num = %d", sqltext.Literal(s.cluster), sql, s.shard)
}

// storing returns the tables that keep rows.
func (r *routes) storing() []*node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *node) bool { return n.definition == nil || !n.stores() })
}
