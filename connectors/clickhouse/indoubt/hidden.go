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

// hidesRows reports whether a SELECT sees fewer rows than the parts since the first attempt hold. It compares part by
// part and not in total, because inserts and merges go on between its queries.
func (s Search) hidesRows(ctx context.Context) (bool, error) {
	partsBefore, err := s.readNewerParts(ctx, "active AND rows > 0")
	if err != nil {
		return false, err
	}
	sql := fmt.Sprintf("SELECT [toString(_part), toString(count())] FROM %s WHERE _part NOT IN (%s) GROUP BY _part",
		sqltext.TableName(s.State.Table.Name), s.olderPartsSQL())
	counts, err := s.State.Server.QueryUserTable(ctx, sql)
	if err := cmp.Or(err, transport.CheckWidth(counts, 2)); err != nil {
		return false, err
	}
	visibleRows := map[string]int64{}
	for _, row := range counts {
		visibleRows[row[0]] = transport.Int(row[1])
	}
	// This includes inactive parts, because a part that was counted may have been merged since.
	partsAfter, err := s.readNewerParts(ctx, "rows > 0")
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

func (s Search) readNewerParts(ctx context.Context, condition string) ([]part, error) {
	sql := fmt.Sprintf("SELECT [name, partition_id, toString(min_block_number), toString(max_block_number), "+
		"toString(rows)] FROM system.parts WHERE %s AND %s AND name NOT IN (%s)",
		catalog.WhereTable(s.State.Graph.Root.Name), condition, s.olderPartsSQL())
	rows, err := s.State.Server.QueryUserTable(ctx, sql)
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
