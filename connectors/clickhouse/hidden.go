package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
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

// hidesRows reports whether a SELECT sees fewer rows than the parts since the first attempt hold.
// It compares part by part, because inserts and merges go on between its queries.
func (s Search) hidesRows(ctx context.Context) (bool, error) {
	wanted, err := s.readNewerParts(ctx, "active AND rows > 0")
	if err != nil {
		return false, err
	}
	counts, err := s.State.endpoint.readRows(ctx, fmt.Sprintf("SELECT [toString(_part), toString(count())] FROM %s "+
		"WHERE _part NOT IN (%s) GROUP BY _part", sqltext.TableSQL(s.State.Table.Name), s.olderParts()))
	if err != nil {
		return false, err
	}
	visibleRows := map[string]int64{}
	for _, row := range counts {
		if len(row) != 2 {
			return false, errBadReply
		}
		visibleRows[row[0]] = number(row[1])
	}
	parts, err := s.readNewerParts(ctx, "rows > 0")
	if err != nil {
		return false, err
	}
	whollyVisible := slices.DeleteFunc(parts, func(p part) bool { return visibleRows[p.name] != p.rows })
	return slices.ContainsFunc(wanted, func(w part) bool {
		return !slices.ContainsFunc(whollyVisible, func(p part) bool { return p.covers(w) })
	}), nil
}

func (s Search) readNewerParts(ctx context.Context, condition string) ([]part, error) {
	rows, err := s.State.endpoint.readRows(ctx, fmt.Sprintf(
		"SELECT [name, partition_id, toString(min_block_number), toString(max_block_number), toString(rows)] FROM system.parts "+
			"WHERE %s AND %s AND name NOT IN (%s)", namesTable(s.State.survey.root), condition, s.olderParts()))
	var parts []part
	for _, row := range rows {
		if len(row) != 5 {
			return nil, errBadReply
		}
		parts = append(parts, part{row[0], row[1], number(row[2]), number(row[3]), number(row[4])})
	}
	return parts, err
}
