package indoubt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// searchLagTimeout is how long a search waits for a replica that lags.
const searchLagTimeout = 3 * time.Second

// searchRows adds the block's partitions to the evidence, and what the table's rows show of each.
func (t tableSearch) searchRows(ctx context.Context, e *Evidence) error {
	rows, err := dryrun.RowsAt(ctx, t.State, t.Body, t.table)
	if err != nil {
		return err
	}
	err = t.searchFor(ctx, rows, e)
	if x, ok := errors.AsType[*transport.Exception](err); ok && x.MayBeRowError() {
		// A view writes nothing until it has selected all its rows.
		isSameRun := t.check.Now.Views != "" && t.hasSameInput() && t.State.ViewsDependOnlyOnBlock(t.table)
		e.ViewFails = isSameRun && t.viewFailsForRows(ctx, rows)
		e.Unsearched = "a view or a default fails for the block"
		return nil
	}
	return err
}

func (t tableSearch) searchFor(ctx context.Context, rows dryrun.Rows, e *Evidence) error {
	mayHaveExpired, err := t.listPartitions(ctx, rows, e)
	if err != nil || len(e.Partitions) == 0 {
		return err
	}
	hashes := t.newRowHashes(rows)
	if e.Unsearched = t.whyNotSearchable(hashes); e.Unsearched != "" {
		return nil
	}
	if err := t.compareRows(ctx, rows, hashes, e); err != nil {
		return err
	}
	if slices.ContainsFunc(e.Partitions, func(p PartitionEvidence) bool { return p.Missing }) && e.MayHideRows == "" {
		e.MayHideRows, err = t.whyRowsMayBeHidden(ctx, mayHaveExpired)
		if err != nil {
			e.MayHideRows = "its parts could not be read"
		}
	}
	return err
}

// viewFailsForRows reports whether the views fail for the block's rows, and only with them.
func (t tableSearch) viewFailsForRows(ctx context.Context, rows dryrun.Rows) bool {
	selectAll := func(source string) string {
		return "SELECT [toString(max(byteSize(" + sqltext.Join(rows.Supplied, sqltext.Identifier) + ")))] FROM " + source
	}
	_, err := rows.Select(ctx, selectAll)
	if x, ok := errors.AsType[*transport.Exception](err); !ok || !x.MayBeRowError() {
		return false
	}
	noRows, err := dryrun.RowsAt(ctx, t.State, dryrun.WithoutRows(t.State, t.Body), t.table)
	if err == nil {
		_, err = noRows.Select(ctx, selectAll)
	}
	return err == nil
}

// listPartitions also reports whether a TTL may have removed or changed one of the rows by now.
func (t tableSearch) listPartitions(ctx context.Context, rows dryrun.Rows, e *Evidence) (expired bool, err error) {
	// A TTL may read a default of now(), which was earlier at the first insert than it is in this query.
	margin := t.State.Dedup.Time.Sub(t.Since.Time) + dedup.MaxClockSkew + findTimeout
	// The first condition is never true. It keeps the server from leaving out an expression of a view that would throw.
	conditions := []string{"materialize(ignore(" + sqltext.Join(rows.Supplied, sqltext.Identifier) + "))"}
	for _, ttl := range t.table.Expiries() {
		conditions = append(conditions, fmt.Sprintf("toDateTime64(%s, 0) <= now() + %d", ttl, int64(margin.Seconds())))
	}
	found, err := rows.Select(ctx, func(source string) string {
		return fmt.Sprintf("SELECT [millrace_id, toString(count()), toString(countIf(%s))] FROM %s "+
			"GROUP BY CAST(materialize(%s), 'String') AS millrace_id",
			strings.Join(conditions, " OR "), source, t.table.PartitionID())
	})
	if err := cmp.Or(err, transport.CheckWidth(found, 3)); err != nil {
		return false, err
	}
	for _, row := range found {
		e.Partitions = append(e.Partitions, PartitionEvidence{ID: row[0], Rows: transport.Int(row[1])})
		expired = expired || row[2] != "0"
	}
	e.PartitionsKnown = true
	return expired, nil
}

func (t tableSearch) whyNotSearchable(hashes rowHashes) string {
	switch {
	case t.usesOrigin():
		return ""
	case t.table.MergesRows():
		return "the table merges rows"
	case t.OtherValues:
		return "an earlier release of Millrace may have read some values otherwise"
	case !t.State.GetsSameRows(t.table):
		return "a view before it groups rows, reads another table or is not deterministic"
	case len(hashes.keyColumns) == 0:
		return "none of its columns gets the same values each time"
	}
	return ""
}

// compareSQL selects for each partition: its id, the rows that were found, the table's rows with one of the block's
// keys, the keys that the table has just as often as the block, and the keys' sum.
const compareSQL = "SELECT [id, " +
	"toString(sumIf(sent, stored >= sent AND stored_sum = sent_sum * intDiv(stored, sent))), " +
	"toString(sum(stored)), toString(countIf(stored = sent)), " +
	"toString(sum(millrace_key * sent))] FROM (" +
	"SELECT millrace_key, max(millrace_id) AS id, countIf(millrace_id != '') AS sent, count() - sent AS stored_rows, " +
	"toUInt64(stored_rows) AS stored, sumIf(millrace_values, millrace_id != '') AS sent_sum, " +
	"sumIf(millrace_values, millrace_id = '') AS stored_sum FROM (" +
	"SELECT CAST({partition}, 'String') AS millrace_id, {key} AS millrace_key, {values} AS millrace_values FROM {block} " +
	"UNION ALL SELECT '', {key}, {values} FROM {table} WHERE {newer} AND {key} GLOBAL IN (SELECT {key} FROM {block})" +
	") GROUP BY millrace_key) GROUP BY id"

// compareRows has the server hash the block's rows and the table's newer rows, and count each hash on both sides.
func (t tableSearch) compareRows(ctx context.Context, rows dryrun.Rows, hashes rowHashes, e *Evidence) error {
	newer := t.newerRows()
	if t.usesOrigin() {
		newer += " AND (" + offsets.Where(*t.Origin, t.Ranges) + ")"
	}
	sql := strings.NewReplacer("{partition}", t.table.PartitionID(), "{key}", hashes.key, "{values}", hashes.values,
		"{block}", rows.SQL, "{table}", t.tableSQL(), "{newer}", newer).Replace(compareSQL)
	query := func(ctx context.Context, sql string) ([][]string, error) {
		return rows.Select(ctx, func(string) string { return sql })
	}
	lagTimeout := searchLagTimeout
	if t.RowsOnly {
		lagTimeout = 0
	}
	counts, err := offsets.QueryCaughtUp(ctx, t.State.Server.Endpoint, t.table, query, sql, lagTimeout)
	if errors.Is(err, offsets.ErrReplicaLags) {
		e.MayHideRows = "the replica has yet to fetch parts that another has"
		e.Unreachable = err
		counts, err = query(ctx, sql)
	}
	if err := cmp.Or(err, transport.CheckWidth(counts, 5)); err != nil {
		return err
	}
	// sums has the sum of the keys for the partitions whose rows were found, but may be equal rows of another block.
	sums := map[string]string{}
	for _, row := range counts {
		i := slices.IndexFunc(e.Partitions, func(p PartitionEvidence) bool { return p.ID == row[0] })
		if i < 0 {
			return transport.ErrBadReply
		}
		p := &e.Partitions[i]
		p.Found = transport.Int(row[1])
		// A part lands whole. So if only some rows are found, either they or the comparison may be misleading.
		p.Missing = row[2] == "0"
		p.Identified = t.usesOrigin()
		hasUniqueRow := row[3] != "0"
		if !p.Identified && p.Found == p.Rows && hasUniqueRow && t.hasOwnBlockNumbers() && !t.sharesTable() {
			sums[p.ID] = row[4]
		}
	}
	return t.identify(ctx, rows, hashes, sums, e)
}

// identify looks for a part that was written since the first insert, and that holds just the block's rows. Rows keep
// that part's _block_number through merges only with enable_block_number_column. But the part itself stays in
// system.parts for some minutes, and there at least its size can be compared. That is enough once a resend has shown
// that the table has the block's token, since only a crash at one instant leaves a token without its part.
func (t tableSearch) identify(
	ctx context.Context, rows dryrun.Rows, hashes rowHashes, sums map[string]string, e *Evidence,
) error {
	if len(sums) == 0 {
		return nil
	}
	var sizes []string
	for _, p := range e.Partitions {
		sizes = append(sizes, strconv.FormatInt(p.Rows, 10))
	}
	bySum := fmt.Sprintf("SELECT [toString(_partition_id), toString(count()), toString(sum(%s))] FROM %s WHERE %s AND "+
		"_block_number > %s GROUP BY _partition_id, _block_number HAVING count() IN (%s)",
		hashes.key, t.tableSQL(), t.newerRows(), t.lastOldBlock("_partition_id", math.MaxInt64), strings.Join(sizes, ", "))
	bySize := fmt.Sprintf("SELECT [partition_id, toString(rows), ''] AS row FROM system.parts WHERE %s AND "+
		"min_block_number = max_block_number AND min_block_number > %s AND modification_time >= toDateTime(%d)",
		catalog.WhereTable(t.table.Name), t.lastOldBlock("partition_id", -1), t.Since.Time.Unix())
	sql := bySum
	if t.Resent && !t.keepsBlockNumbers() {
		sql += " UNION ALL " + t.table.OnOneServer(bySize)
	}
	parts, err := rows.Select(ctx, func(string) string { return sql })
	if err := cmp.Or(err, transport.CheckWidth(parts, 3)); err != nil {
		return err
	}
	for i, p := range e.Partitions {
		sum, isCandidate := sums[p.ID]
		e.Partitions[i].Identified = isCandidate && slices.ContainsFunc(parts, func(part []string) bool {
			return part[0] == p.ID && transport.Int(part[1]) == p.Rows && (part[2] == sum || part[2] == "")
		})
	}
	return nil
}

// tableSQL returns the table for a FROM clause. For a shard's table, newerRows picks the shard.
func (t tableSearch) tableSQL() string {
	if t.table.Cluster == "" {
		return sqltext.TableName(t.table.Name)
	}
	return fmt.Sprintf("cluster(%s, %s, %s)",
		sqltext.Literal(t.table.Cluster), sqltext.Literal(t.table.Name.Database), sqltext.Literal(t.table.Name.Name))
}

// newerRows returns a condition that leaves out rows which were written before the block.
func (t tableSearch) newerRows() string {
	condition := "_part NOT IN (" + t.olderParts() + ")"
	if t.keepsBlockNumbers() {
		condition += " AND _block_number > " + t.lastOldBlock("_partition_id", -1)
	}
	if t.table.Cluster != "" {
		condition += fmt.Sprintf(" AND _shard_num = %d", t.table.Shard)
	}
	return condition
}

// olderParts selects the parts that were written before the block. Leaving them out avoids reading most of a large
// table. A list of the newer parts would not do, because it would miss a part that a merge makes in the meantime.
func (t tableSearch) olderParts() string {
	isOlder := fmt.Sprintf("modification_time < toDateTime(%d)", t.Since.Time.Add(-dedup.MaxClockSkew).Unix())
	if t.hasOwnBlockNumbers() {
		isOlder += " OR max_block_number <= " + t.lastOldBlock("partition_id", -1)
	}
	return "SELECT name FROM system.parts WHERE " + catalog.WhereTable(t.table.Name) + " AND (" + isOlder + ")"
}

// hasOwnBlockNumbers reports whether block numbers tell the parts since the first insert from earlier ones.
func (t tableSearch) hasOwnBlockNumbers() bool { return t.isUnchanged() && !t.MayHaveCopies }

// keepsBlockNumbers reports whether every row since the first insert still has the block number of its first part.
// Replicas do not share the setting, and fetch each other's merged parts.
func (t tableSearch) keepsBlockNumbers() bool {
	return t.table.KeepsBlockNumbers() && !t.table.IsReplicated() &&
		t.hasOwnBlockNumbers() && t.check.Then.Statement == t.check.Now.Statement
}

// lastOldBlock returns the SQL of the highest block number that a partition had before the first insert, or of
// fallback if that is not known.
func (t tableSearch) lastOldBlock(partitionID string, fallback int64) string {
	then := t.check.Then
	switch {
	case !t.isUnchanged():
		return strconv.FormatInt(fallback, 10)
	case then.Shared == "":
		return strconv.FormatInt(then.Count, 10)
	case int64(len(then.LastBlocks)) == then.Partitions && then.Keys != "":
		fallback = -1 // Any other partition is new.
	}
	sql := strconv.FormatInt(fallback, 10)
	for id, number := range then.LastBlocks {
		sql = fmt.Sprintf("if(%s = %s, %d, %s)", partitionID, sqltext.Literal(id), number, sql)
	}
	return sql
}
