package clickhouse

import (
	"context"
	"fmt"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// SinkRange is the last batch that the official ClickHouse sink made of one partition.
type SinkRange struct {
	First, Last int64
	// Confirmed is false while the sink did not know whether the batch had landed.
	Confirmed bool
}

// SinkState reads the official sink's KeeperMap table, by its keys. A missing table has no state.
func (c *Client) SinkState(ctx context.Context, table dbname.Table) (map[string]SinkRange, error) {
	var rows [][]string
	err := c.failover(ctx, func(e *endpoint) (err error) {
		rows, err = e.query(ctx, "SELECT [key, toString(minOffset), toString(maxOffset), state] FROM "+sqltext.TableSQL(table))
		if hasCode(err, codeUnknownTable, codeUnknownDB) {
			return column.ErrNoTable
		}
		return err
	})
	if err != nil && !isNoTable(err) {
		return nil, fmt.Errorf("cannot read the old sink's state in %s: %w", table, err)
	}
	state := map[string]SinkRange{}
	for _, row := range rows {
		if len(row) != 4 {
			return nil, errBadReply
		}
		state[row[0]] = SinkRange{number(row[1]), number(row[2]), row[3] == "AFTER_PROCESSING"}
	}
	return state, nil
}
