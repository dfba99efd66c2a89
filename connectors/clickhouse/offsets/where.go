package offsets

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/topic"
)

func partitionSQL(origin column.Origin) string {
	return "toInt64(" + sqltext.Identifier(origin.Partition) + ")"
}

func offsetSQL(origin column.Origin) string {
	return "toInt64(" + sqltext.Identifier(origin.Offset) + ")"
}

// Where returns the condition for the rows that came from the given ranges. The ranges must be sorted by topic.
func Where(origin column.Origin, ranges []topic.Range) string {
	var conditions []string
	for len(ranges) > 0 {
		name := ranges[0].Partition.Topic
		end := slices.IndexFunc(ranges, func(r topic.Range) bool { return r.Partition.Topic != name })
		if end < 0 {
			end = len(ranges)
		}
		condition := whereOffsets(origin, ranges[:end])
		if origin.Topic != "" {
			condition += " AND " + sqltext.Identifier(origin.Topic) + " = " + sqltext.Literal(name)
		}
		conditions = append(conditions, "("+condition+")")
		ranges = ranges[end:]
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// whereOffsets returns the condition for the ranges of one topic.
func whereOffsets(origin column.Origin, ranges []topic.Range) string {
	partition, offset := partitionSQL(origin), offsetSQL(origin)
	if len(ranges) == 1 {
		// The server can use an index for a condition of this form.
		r := ranges[0]
		return fmt.Sprintf("%s = %d AND %s >= %d AND %s < %d", partition, r.Partition.Number, offset, r.From, offset, r.To)
	}
	var numbers, starts, ends []int64
	for _, r := range ranges {
		numbers = append(numbers, int64(r.Partition.Number))
		starts = append(starts, r.From)
		ends = append(ends, r.To)
	}
	// Both bounds are 0 for a partition that has no range, so none of its rows match.
	boundOfPartition := func(bounds []int64) string {
		return fmt.Sprintf("transform(%s, %s, %s, toInt64(0))", partition, arraySQL(numbers), arraySQL(bounds))
	}
	return fmt.Sprintf("%s >= %s AND %s < %s", offset, boundOfPartition(starts), offset, boundOfPartition(ends))
}

func arraySQL(numbers []int64) string {
	elements := sqltext.Join(numbers, func(n int64) string { return strconv.FormatInt(n, 10) })
	return "CAST([" + elements + "], 'Array(Int64)')"
}
