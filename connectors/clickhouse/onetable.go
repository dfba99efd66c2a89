package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// limitToOneTable turns a request into an INSERT ... SELECT that gives the table of State.Only the rows that it would
// get of the block, and gives no other table anything.
func (in Insert) limitToOneTable(ctx context.Context, request *transport.Insert) error {
	table := in.State.Destinations()[0]
	rows, err := dryrun.RowsAt(ctx, in.State, in.Body, table)
	if err != nil {
		return err
	}
	params := maps.Clone(rows.Settings)
	maps.Copy(params, request.Settings)
	target := sqltext.TableName(table.Name)
	params.Set("insert_shard_id", strconv.FormatInt(table.Shard, 10))
	if table.Cluster != "" {
		target = fmt.Sprintf("FUNCTION cluster(%s, %s, %s)",
			sqltext.Literal(table.Cluster), sqltext.Literal(table.Name.Database), sqltext.Literal(table.Name.Name))
	}
	// The server does not notice by itself if a block in a text format has lost its last byte.
	condition := fmt.Sprintf("NOT throwIf((SELECT sum(length(data)) FROM %s) != %d, 'The block was cut short')",
		transport.BlockTable, request.Body.Size())
	if len(in.Except) > 0 {
		condition += fmt.Sprintf(" AND %s NOT IN (%s)", table.PartitionID(), sqltext.Literals(in.Except))
	}
	// ClickHouse has no setting that turns views off. With these two filters the table's views read no row, so that they
	// cannot fail, and give no row, not even a count of 0. The SELECT, which has the views before the table, lifts both.
	const statement = "INSERT INTO %[1]s (%[2]s) " +
		"SETTINGS additional_table_filters = {%[3]s: '0'}, additional_result_filter = '0' " +
		"SELECT * FROM (SELECT %[2]s FROM %[4]s WHERE %[5]s SETTINGS additional_table_filters = {}) " +
		"SETTINGS additional_result_filter = '1'"
	request.Statement = fmt.Sprintf(statement,
		target, sqltext.Join(rows.Supplied, sqltext.Identifier), sqltext.Literal(table.Name.String()), rows.SQL, condition)
	request.Settings = params
	return nil
}
