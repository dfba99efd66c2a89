package clickhouse

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// countLagTimeout is how long a count waits for a replica to fetch what the others have.
const countLagTimeout = 20 * time.Second

func partitionSQL(origin column.Origin) string {
	return "toInt64(" + sqltext.Identifier(origin.Partition) + ")"
}

func offsetSQL(origin column.Origin) string {
	return "toInt64(" + sqltext.Identifier(origin.Offset) + ")"
}

// rowsOf returns the condition for the rows that came from some ranges, which are sorted by topic.
func rowsOf(origin column.Origin, ranges []topic.Range) string {
	var topics []string
	for len(ranges) > 0 {
		topicName := ranges[0].Partition.Topic
		end := slices.IndexFunc(ranges, func(r topic.Range) bool { return r.Partition.Topic != topicName })
		if end < 0 {
			end = len(ranges)
		}
		condition := offsetsWithin(origin, ranges[:end])
		if origin.Topic != "" {
			condition += " AND " + sqltext.Identifier(origin.Topic) + " = " + sqltext.Literal(topicName)
		}
		topics = append(topics, "("+condition+")")
		ranges = ranges[end:]
	}
	return "(" + strings.Join(topics, " OR ") + ")"
}

// offsetsWithin takes the ranges of one topic.
func offsetsWithin(origin column.Origin, ranges []topic.Range) string {
	partition, offset := partitionSQL(origin), offsetSQL(origin)
	if r := ranges[0]; len(ranges) == 1 {
		// In this form an index can serve it.
		return fmt.Sprintf("%s = %d AND %s >= %d AND %[3]s < %[5]d", partition, r.Partition.Number, offset, r.From, r.To)
	}
	numbers := func(of func(topic.Range) int64) string {
		return "CAST([" + sqltext.Join(ranges, func(r topic.Range) string { return strconv.FormatInt(of(r), 10) }) + "], 'Array(Int64)')"
	}
	bound := func(of func(topic.Range) int64) string {
		partitions := numbers(func(r topic.Range) int64 { return int64(r.Partition.Number) })
		return fmt.Sprintf("transform(%s, %s, %s, toInt64(0))", partition, partitions, numbers(of))
	}
	from, to := bound(func(r topic.Range) int64 { return r.From }), bound(func(r topic.Range) int64 { return r.To })
	return fmt.Sprintf("%[1]s >= %s AND %[1]s < %[3]s", offset, from, to)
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
// table once, on a replica that has all that was written before the call, and may take as long as ctx allows.
func (c *Client) Count(ctx context.Context, name dbname.Table, origin column.Origin, ranges []topic.Range, size int64) (map[Bucket]Count, error) {
	sql := fmt.Sprintf("WITH toUInt64(%[1]s + 1) * %[2]d AS millrace_x "+
		"SELECT CAST([toString(%[3]s), toString(intDiv(%[1]s, %[4]d)), toString(count()), "+
		"toString(sum(bitXor(millrace_x, bitShiftRight(millrace_x, 29)) * %[2]d))], 'Array(String)') "+
		"FROM %[5]s WHERE %[6]s GROUP BY %[3]s, intDiv(%[1]s, %[4]d)",
		offsetSQL(origin), offsetHashFactor, partitionSQL(origin), size, sqltext.TableSQL(name), rowsOf(origin, ranges))
	look, err := c.Inspect(ctx, name, time.Time{})
	if err != nil {
		return nil, err
	}
	var rows [][]string
	err = c.failover(ctx, func(e *endpoint) (err error) {
		rows, err = e.readCaughtUp(ctx, look.survey.routes, sql, countLagTimeout/time.Duration(len(c.endpoints)))
		return err
	})
	counts := map[Bucket]Count{}
	for _, row := range rows {
		sum, sumErr := strconv.ParseUint(row[len(row)-1], 10, 64)
		if len(row) != 4 || sumErr != nil {
			return nil, errBadReply
		}
		counts[Bucket{int32(number(row[0])), number(row[1])}] = Count{uint64(number(row[2])), sum}
	}
	return counts, err
}

// CountRows counts the rows within some ranges of one topic. It returns 0 only if none can have been there.
func (c *Client) CountRows(ctx context.Context, name dbname.Table, origin column.Origin, ranges []topic.Range) (int64, error) {
	look, err := c.Inspect(ctx, name, time.Time{})
	if err != nil {
		return 0, err
	}
	var tables []*node
	if tables = look.survey.rootShards(); len(tables) == 0 {
		tables = []*node{look.survey.root}
	}
	if !slices.ContainsFunc(tables, (*node).stores) {
		return 0, fault.Setupf("%w: %s stores no rows", column.ErrCannotTell, name)
	}
	counts, err := c.Count(ctx, name, origin, ranges, math.MaxInt64)
	var rows int64
	for _, count := range counts {
		rows += int64(count.Rows)
	}
	mayRemoveRows := func(n *node) bool { return n.mergesRows() || len(n.ttl) > 0 }
	if err == nil && rows == 0 && slices.ContainsFunc(tables, mayRemoveRows) {
		return 0, fault.Setupf("%w: the engine or the TTL of %s may have removed rows", column.ErrCannotTell, name)
	}
	return rows, err
}

// mergesRows tells a table in which a row can vanish into another.
func (n *node) mergesRows() bool {
	plainEngine := slices.Contains([]string{"MergeTree", "ReplicatedMergeTree", "SharedMergeTree"}, n.engine)
	return !plainEngine || slices.ContainsFunc(n.ttl, func(t sqltext.Term) bool { return t.Is("GROUP") })
}
