package indoubt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/topic"
)

const (
	searchTimeout = time.Minute
	// searchLagTimeout is how long a search waits for a replica that lags.
	searchLagTimeout = 2 * time.Second
)

// Search looks in a table for the rows of a block that may have landed.
type Search struct {
	State inspect.TableState
	// Since is the state before the block's first attempt.
	Since  dedup.State
	Origin column.Origin
	Ranges []topic.Range
	Body   column.Body
	// ProveAbsence asks for an error if a row is not found but may have landed all the same.
	ProveAbsence bool
}

// FindRows reports for each row of the block whether the table has it. Both the origin and the values must match,
// because another load may have used the same offsets for other records.
func FindRows(ctx context.Context, s Search) ([]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	if err := s.checkNoQuorum(ctx); err != nil {
		return nil, err
	}
	stored, err := s.hashStoredRows(ctx)
	if err != nil {
		return nil, err
	}
	found := make([]bool, s.Body.Rows)
	if len(stored) > 0 {
		found, err = s.compare(ctx, stored)
		if err != nil {
			return nil, err
		}
	}
	if s.ProveAbsence && slices.Contains(found, false) {
		return found, s.checkAbsenceIsProof(ctx)
	}
	return found, nil
}

func inconclusive(reason string) error { return fmt.Errorf("%w: %s", column.ErrCannotTell, reason) }

// checkNoQuorum refuses to search if inserts use a quorum. Rows on one replica are then less than an acknowledged
// insert would have promised.
func (s Search) checkNoQuorum(ctx context.Context) error {
	const sql = "SELECT toString(getSetting('insert_quorum')) IN ('0', '1')"
	noQuorum, err := s.State.Server.QueryValue(ctx, sql, s.State.Release.ForBlock(s.Body))
	if err == nil && noQuorum != "1" {
		return inconclusive("one replica's rows do not show that insert_quorum was reached")
	}
	return err
}

// hashStoredRows returns the sorted hashes of the table's rows at the block's offsets.
func (s Search) hashStoredRows(ctx context.Context) ([]rowHash, error) {
	// Besides the block's own rows, the table may have rows of records that Kafka has since compacted away.
	limit := 2*s.Body.Rows + 100_000
	sql := s.hashesSQL(fmt.Sprintf("%s WHERE %s AND _part NOT IN (%s) LIMIT %d",
		sqltext.TableName(s.State.Table.Name), offsets.Where(s.Origin, s.Ranges), s.olderPartsSQL(), limit))
	var rows [][]string
	var err error
	if s.ProveAbsence {
		rows, err = offsets.QueryCaughtUp(ctx, s.State.Server.Endpoint, s.State.Graph, sql, searchLagTimeout)
	} else {
		rows, err = s.State.Server.QueryUserTable(ctx, sql)
	}
	if err != nil {
		return nil, err
	}
	stored, err := splitHashes(rows)
	if err != nil {
		return nil, err
	}
	if len(stored) == limit {
		return nil, inconclusive("it has far more rows at the block's offsets than the block")
	}
	slices.SortFunc(stored, rowHash.compare)
	return stored, nil
}

// olderPartsSQL selects the parts that were written before the block. Leaving them out avoids reading most of a large
// table. A list of the newer parts would not do, because it would miss a part that a merge makes in the meantime.
func (s Search) olderPartsSQL() string {
	return fmt.Sprintf("SELECT name FROM system.parts WHERE %s AND modification_time < toDateTime(%d)",
		catalog.WhereTable(s.State.Graph.RootOrFirstShard().Name), s.Since.Time.Add(-dedup.MaxClockSkew).Unix())
}

// compare has the server hash the block's rows in the same way, and looks for each among the stored ones.
func (s Search) compare(ctx context.Context, stored []rowHash) ([]bool, error) {
	rows, err := dryrun.Select(ctx, s.State, s.Body, s.State.Graph.Root, s.hashesSQL)
	if err != nil {
		return nil, err
	}
	sent, err := splitHashes(rows)
	if err != nil || len(sent) != s.Body.Rows {
		return nil, transport.ErrBadReply
	}
	found := make([]bool, len(sent))
	for i, row := range sent {
		_, found[i] = slices.BinarySearchFunc(stored, row, rowHash.compare)
	}
	// A stored row with a record's origin but other values may be that record's row, changed since, or it may be from
	// another load.
	slices.SortFunc(sent, rowHash.compare)
	for _, row := range stored {
		_, sameRow := slices.BinarySearchFunc(sent, row, rowHash.compare)
		_, sameOrigin := slices.BinarySearchFunc(sent, row, rowHash.compareOrigin)
		if sameOrigin && !sameRow {
			return nil, inconclusive("it has rows at the block's offsets with other values")
		}
	}
	return found, nil
}

// checkAbsenceIsProof returns why a row that has landed might not be found, or nil if it must be.
func (s Search) checkAbsenceIsProof(ctx context.Context) error {
	const missing = "some rows were not found, but "
	root := s.State.Graph.Root
	now := s.State.Dedup
	switch {
	case !root.StoresRows() || len(s.Since.Tables) != 1:
		return inconclusive(missing + "only each shard itself could show that they never landed")
	case root.MergesRows():
		return inconclusive(missing + "the table merges rows")
	case !s.Since.Tables[0].IsSameTable(now.Tables[0]) || s.Since.Keys != now.Keys:
		return inconclusive(missing + "the table or its partition key is not that of the first attempt")
	}
	hidden, err := s.hidesRows(ctx)
	if hidden {
		return inconclusive(missing + "a row policy or a DELETE hides rows of the table")
	}
	return err
}
