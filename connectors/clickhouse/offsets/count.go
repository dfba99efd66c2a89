// Package offsets counts a table's rows by the Kafka offsets that they came from, for audits.
package offsets

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// countLagTimeout is how long a count waits for a replica to fetch the parts that the others have.
const countLagTimeout = 20 * time.Second

// Bucket is a run of offsets of one partition: those that give Index when they are divided by the bucket size.
type Bucket struct {
	Partition int32
	Index     int64
}

// Count is the number of rows in a bucket, and the sum of Hash over their offsets.
type Count struct{ Rows, Sum uint64 }

const hashFactor uint64 = 0x9E3779B97F4A7C15

// Hash scrambles an offset, so that a missing row and a repeated row do not cancel out in a sum.
func Hash(offset int64) uint64 {
	x := uint64(offset+1) * hashFactor
	return (x ^ x>>29) * hashFactor
}

// countSQL selects the partition, the index, the rows and the sum of Hash for each bucket.
const countSQL = "WITH toUInt64(%[1]s + 1) * %[2]d AS millrace_x " +
	"SELECT CAST([toString(%[3]s), toString(intDiv(%[1]s, %[4]d)), toString(count()), " +
	"toString(sum(bitXor(millrace_x, bitShiftRight(millrace_x, 29)) * %[2]d))], 'Array(String)') " +
	"FROM %[5]s WHERE %[6]s GROUP BY %[3]s, intDiv(%[1]s, %[4]d)"

// Selection is the rows of a table that came from a set of ranges of one topic.
type Selection struct {
	Table  dbname.Table
	Origin column.Origin
	Ranges []topic.Range
}

// CountBuckets returns the buckets of the given size that have selected rows. It reads the table once, on a replica
// that has everything that was written before the call. It may take as long as ctx allows.
func CountBuckets(ctx context.Context, in *inspect.Inspector, s Selection, size int64) (map[Bucket]Count, error) {
	state, err := in.Inspect(ctx, s.Table, time.Time{})
	if err != nil {
		return nil, err
	}
	sql := fmt.Sprintf(countSQL,
		offsetSQL(s.Origin), hashFactor, partitionSQL(s.Origin), size, sqltext.TableName(s.Table), Where(s.Origin, s.Ranges))
	var rows [][]string
	err = in.Failover(ctx, func(server *inspect.Server) (err error) {
		timeout := countLagTimeout / time.Duration(len(in.Servers()))
		rows, err = QueryCaughtUp(ctx, server.Endpoint, state.Graph.RootOrFirstShard(), server.QueryUserTable, sql, timeout)
		return err
	})
	if err := cmp.Or(err, transport.CheckWidth(rows, 4)); err != nil {
		return nil, err
	}
	counts := map[Bucket]Count{}
	for _, row := range rows {
		sum, err := strconv.ParseUint(row[3], 10, 64)
		if err != nil {
			return nil, transport.ErrBadReply
		}
		bucket := Bucket{Partition: int32(transport.Int(row[0])), Index: transport.Int(row[1])}
		counts[bucket] = Count{Rows: uint64(transport.Int(row[2])), Sum: sum}
	}
	return counts, nil
}

// CountRows counts the selected rows. It returns 0 only if the table cannot have had any and removed them.
func CountRows(ctx context.Context, in *inspect.Inspector, s Selection) (int64, error) {
	state, err := in.Inspect(ctx, s.Table, time.Time{})
	if err != nil {
		return 0, err
	}
	tables := state.Graph.RootShards()
	if len(tables) == 0 {
		tables = []*catalog.Node{state.Graph.Root}
	}
	if !slices.ContainsFunc(tables, (*catalog.Node).StoresRows) {
		return 0, fault.Setupf("%w: %s stores no rows", column.ErrCannotTell, s.Table)
	}
	counts, err := CountBuckets(ctx, in, s, math.MaxInt64)
	if err != nil {
		return 0, err
	}
	var rows int64
	for _, count := range counts {
		rows += int64(count.Rows)
	}
	if rows == 0 && slices.ContainsFunc(tables, (*catalog.Node).MayRemoveRows) {
		return 0, fault.Setupf("%w: the engine or the TTL of %s may have removed rows", column.ErrCannotTell, s.Table)
	}
	return rows, nil
}
