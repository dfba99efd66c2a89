package indoubt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// part is a row of system.parts.
type part struct {
	name, partition          string
	minBlock, maxBlock, rows int64
}

// covers reports whether p is other, or was merged from it.
func (p part) covers(other part) bool {
	return p.partition == other.partition && p.minBlock <= other.minBlock && other.maxBlock <= p.maxBlock
}

// whyRowsMayBeHidden returns why a row that has landed might not be found, or "" if it must be.
func (t tableSearch) whyRowsMayBeHidden(ctx context.Context, mayHaveExpired bool) (string, error) {
	then := t.check.Then
	switch {
	case t.PartsMoved:
		return "parts may have been moved out of the table", nil
	case t.table.MergesRows():
		return "the table merges rows", nil
	case mayHaveExpired:
		return "a TTL may have removed them", nil
	case then == nil || !then.IsSameTable(t.check.Now):
		return "it is not the table of the first insert", nil
	case !t.hasSameDefinitions():
		return "a table or a view has been altered since", nil
	case !t.usesOrigin() && !t.hasSameInput():
		return "Kafka no longer has all of the block's records", nil
	}
	if !t.usesOrigin() {
		mutated, err := t.readNewerParts(ctx, "(startsWith(partition_id, 'patch') OR "+
			"data_version != min_block_number AND data_version > "+t.lastOldBlock("partition_id", -1)+")")
		if err != nil || len(mutated) > 0 {
			return "a mutation may have changed them", err
		}
	}
	if hidden, err := t.hidesRows(ctx); err != nil || hidden {
		return "a row policy or a DELETE hides rows of the table", err
	}
	return "", nil
}

// hidesRows reports whether a SELECT sees fewer rows than the parts since the first attempt hold. It compares part by
// part and not in total, because inserts and merges go on between its queries.
func (t tableSearch) hidesRows(ctx context.Context) (bool, error) {
	partsBefore, err := t.readNewerParts(ctx, "active AND rows > 0")
	if err != nil {
		return false, err
	}
	sql := fmt.Sprintf("SELECT [toString(_part), toString(count())] AS row FROM %s "+
		"WHERE _part NOT IN (%s) GROUP BY _part",
		sqltext.TableName(t.table.Name), t.olderParts())
	counts, err := t.State.Server.QueryUserTable(ctx, t.table.OnOneServer(sql))
	if err := cmp.Or(err, transport.CheckWidth(counts, 2)); err != nil {
		return false, err
	}
	visibleRows := map[string]int64{}
	for _, row := range counts {
		visibleRows[row[0]] = transport.Int(row[1])
	}
	// This includes inactive parts, because a part that was counted may have been merged since.
	partsAfter, err := t.readNewerParts(ctx, "rows > 0")
	if err != nil {
		return false, err
	}
	fullyVisible := slices.DeleteFunc(partsAfter, func(p part) bool { return visibleRows[p.name] != p.rows })
	for _, before := range partsBefore {
		if !slices.ContainsFunc(fullyVisible, func(p part) bool { return p.covers(before) }) {
			return true, nil
		}
	}
	return false, nil
}

func (t tableSearch) readNewerParts(ctx context.Context, condition string) ([]part, error) {
	sql := fmt.Sprintf("SELECT [name, partition_id, toString(min_block_number), toString(max_block_number), "+
		"toString(rows)] AS row FROM system.parts WHERE %s AND %s AND name NOT IN (%s)",
		catalog.WhereTable(t.table.Name), condition, t.olderParts())
	rows, err := t.State.Server.QueryUserTable(ctx, t.table.OnOneServer(sql))
	if err := cmp.Or(err, transport.CheckWidth(rows, 5)); err != nil {
		return nil, err
	}
	var parts []part
	for _, row := range rows {
		parts = append(parts, part{
			name: row[0], partition: row[1],
			minBlock: transport.Int(row[2]), maxBlock: transport.Int(row[3]), rows: transport.Int(row[4]),
		})
	}
	return parts, nil
}
