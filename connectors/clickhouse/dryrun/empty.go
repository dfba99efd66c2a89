package dryrun

import (
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/column"
)

// WithoutRows returns a Native block with the columns of body, and no rows.
func WithoutRows(state inspect.TableState, body column.Body) column.Body {
	columns := parsedColumns(body, state.Graph.Root)
	empty := emptyNative(columns)
	for _, c := range columns {
		empty.Columns = append(empty.Columns, column.Def{Name: c.Name, Type: c.Type})
	}
	return empty
}
