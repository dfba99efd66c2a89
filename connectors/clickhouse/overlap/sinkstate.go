package overlap

import (
	"context"
	"errors"
	"fmt"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// SinkRange is the last batch that the official ClickHouse sink made from one partition.
type SinkRange struct {
	First, Last int64
	// Confirmed is false if the sink did not know whether the batch had landed.
	Confirmed bool
}

// SinkState reads the official sink's KeeperMap table, and returns the ranges by their keys. If the table does not
// exist, the result is empty.
func SinkState(ctx context.Context, client *transport.Client, table dbname.Table) (map[string]SinkRange, error) {
	sql := "SELECT [key, toString(minOffset), toString(maxOffset), state] FROM " + sqltext.TableName(table)
	var rows [][]string
	err := client.Failover(ctx, func(e *transport.Endpoint) (err error) {
		rows, err = e.Query(ctx, sql)
		if transport.HasCode(err, transport.CodeUnknownTable, transport.CodeUnknownDatabase) {
			return column.ErrNoTable
		}
		return err
	})
	if err != nil && !errors.Is(err, column.ErrNoTable) {
		return nil, fmt.Errorf("cannot read the old sink's state in %s: %w", table, err)
	}
	if err := transport.CheckWidth(rows, 4); err != nil {
		return nil, err
	}
	state := map[string]SinkRange{}
	for _, row := range rows {
		state[row[0]] = SinkRange{
			First: transport.Int(row[1]), Last: transport.Int(row[2]), Confirmed: row[3] == "AFTER_PROCESSING",
		}
	}
	return state, nil
}
