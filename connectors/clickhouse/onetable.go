package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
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
	if len(table.Dependents) > 0 {
		if err := checkViewsCanBeStarved(in.State.Graph, table); err != nil {
			return err
		}
		// ClickHouse has no setting that turns views off. With these two they read no row, and so select none.
		params.Set("additional_table_filters", "{"+sqltext.Literal(table.Name.String())+": '0'}")
		params.Set("empty_result_for_aggregation_by_empty_set", "1")
	}
	// The server does not notice by itself if a block in a text format has lost its last byte.
	condition := fmt.Sprintf("NOT throwIf((SELECT sum(length(data)) FROM %s) != %d, 'The block was cut short')",
		transport.BlockTable, request.Body.Size())
	if len(in.Except) > 0 {
		condition += fmt.Sprintf(" AND %s NOT IN (%s)", table.PartitionID(), sqltext.Literals(in.Except))
	}
	// The views before the table must run as they always do.
	const selectRows = "SELECT %[2]s FROM %[3]s WHERE %[4]s " +
		"SETTINGS additional_table_filters = {}, empty_result_for_aggregation_by_empty_set = 0"
	request.Statement = fmt.Sprintf("INSERT INTO %[1]s (%[2]s) SELECT * FROM ("+selectRows+")",
		target, sqltext.Join(rows.Supplied, sqltext.Identifier), rows.SQL, condition)
	request.Settings = params
	return nil
}

// checkViewsCanBeStarved refuses a table with a view that may select rows even if it reads none from the table.
func checkViewsCanBeStarved(g *catalog.Graph, table *catalog.Node) error {
	for _, view := range g.Nodes {
		if view.Parent != table {
			continue
		}
		var keepsUnmatchedRows bool
		view.Query.Each(func(e sqltext.Expr) {
			for _, t := range e {
				keepsUnmatchedRows = keepsUnmatchedRows || (t.Is("RIGHT", "FULL") && !t.IsCall())
			}
		})
		if keepsUnmatchedRows {
			return fault.Setupf("%s lacks rows that other tables have, and cannot be given them alone, because the view %s "+
				"has a RIGHT or FULL JOIN; use a LEFT JOIN, or resolve the batch", table, view)
		}
	}
	return nil
}
