package clickhouse

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"millrace/connectors/column"
)

// Census counts a table's rows by the offsets of the records that they came from.
type Census struct {
	Table column.TableName
	// The columns that hold a row's origin. TopicColumn is empty if one topic feeds the table.
	TopicColumn, PartitionColumn, OffsetColumn string
}

// Bucket is a run of offsets of one partition: those that give Index when divided by its size.
type Bucket struct {
	Partition int32
	Index     int64
}

// Count is the rows of a bucket, and the sum of OffsetHash over them.
type Count struct{ Rows, Sum uint64 }

const offsetHashFactor uint64 = 0x9E3779B97F4A7C15

// OffsetHash spreads offsets, so that a missing row and a doubled one do not cancel out in a sum.
func OffsetHash(offset int64) uint64 {
	x := uint64(offset+1) * offsetHashFactor
	return (x ^ x>>29) * offsetHashFactor
}

// Count returns the buckets of a size that have rows within some ranges of one topic. It reads the
// table once, and may take as long as ctx allows.
func (c *Client) Count(ctx context.Context, census Census, ranges []Range, size int64) (map[Bucket]Count, error) {
	partition, offset := "toInt64("+identifier(census.PartitionColumn)+")", "toInt64("+identifier(census.OffsetColumn)+")"
	numbers := func(of func(Range) int64) string {
		return "CAST([" + join(ranges, func(r Range) string { return strconv.FormatInt(of(r), 10) }) + "], 'Array(Int64)')"
	}
	bound := func(of func(Range) int64) string {
		return fmt.Sprintf("transform(%s, %s, %s, toInt64(0))", partition, numbers(func(r Range) int64 { return int64(r.Partition.Number) }), numbers(of))
	}
	where := fmt.Sprintf("%[1]s >= %s AND %[1]s < %[3]s", offset, bound(func(r Range) int64 { return r.From }), bound(func(r Range) int64 { return r.To }))
	if r := ranges[0]; len(ranges) == 1 {
		// In this form an index can serve it.
		where = fmt.Sprintf("%s = %d AND %s >= %d AND %[3]s < %[5]d", partition, r.Partition.Number, offset, r.From, r.To)
	}
	if census.TopicColumn != "" {
		where += " AND " + identifier(census.TopicColumn) + " = " + literal(ranges[0].Partition.Topic)
	}
	sql := fmt.Sprintf("WITH toUInt64(%[1]s + 1) * %[2]d AS millrace_x "+
		"SELECT CAST([toString(%[3]s), toString(intDiv(%[1]s, %[4]d)), toString(count()), "+
		"toString(sum(bitXor(millrace_x, bitShiftRight(millrace_x, 29)) * %[2]d))], 'Array(String)') "+
		"FROM %[5]s WHERE %[6]s GROUP BY %[3]s, intDiv(%[1]s, %[4]d)", offset, offsetHashFactor, partition, size, tableSQL(census.Table), where)

	counts := map[Bucket]Count{}
	return counts, c.failover(ctx, func(e *endpoint) error {
		params := url.Values{"use_query_cache": {"0"}, "skip_unavailable_shards": {"0"}, "max_query_size": {strconv.Itoa(len(sql) + 1024)}}
		req, err := e.request(ctx, forResult(params), strings.NewReader(sql))
		if err != nil {
			return err
		}
		reply, err := e.send(req)
		if err != nil {
			return err
		}
		rows, err := decodeRows(reply)
		for _, row := range rows {
			sum, sumErr := strconv.ParseUint(row[len(row)-1], 10, 64)
			if len(row) != 4 || sumErr != nil {
				return errBadReply
			}
			counts[Bucket{int32(number(row[0])), number(row[1])}] = Count{uint64(number(row[2])), sum}
		}
		return err
	})
}
