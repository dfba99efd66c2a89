package dryrun

import (
	"context"
	"encoding/binary"
	"maps"
	"net/url"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
)

// A SelectFrom makes a SELECT of one Array(String) column. source is the SQL of a block's rows, with all the table's
// columns.
type SelectFrom func(source string) string

// Select runs a query on a block's rows, as the table would have them after applying its defaults.
func Select(
	ctx context.Context, state inspect.TableState, body column.Body, table *catalog.Node, sql SelectFrom,
) ([][]string, error) {
	return newBlockQuery(state, newPlan(body, []*catalog.Node{table}), body, sql).run(ctx, body)
}

// blockQuery is a SELECT from a block that is sent along with it.
type blockQuery struct {
	state      inspect.TableState
	plan       plan
	selectFrom SelectFrom
	params     url.Values
}

// newBlockQuery uses the settings that an insert of the block would have.
func newBlockQuery(state inspect.TableState, p plan, body column.Body, selectFrom SelectFrom) blockQuery {
	params := state.Release.ForBlock(body)
	state.Release.AllowTypes(params, p.columns())
	// With these settings a profile could change the meaning of the query's own text.
	params.Set("data_type_default_nullable", "0")
	params.Set("flatten_nested", "0")
	params.Set("aggregate_functions_null_for_empty", "0")
	// One thread keeps the rows in order.
	params.Set("max_threads", "1")
	return blockQuery{state: state, plan: p, selectFrom: selectFrom, params: params}
}

func (q blockQuery) run(ctx context.Context, body column.Body) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, settings.InsertTimeout)
	defer cancel()
	if q.state.Release.NeedsHeaderRemoved(body) {
		body = settings.WithoutHeader(body)
	}
	params := maps.Clone(q.params)
	if q.plan.asTable {
		transport.ReadAsTable(params, sqltext.Join(q.plan.parsed, schema.Column.Declaration))
	}
	return q.state.Server.QueryBlock(ctx, q.selectFrom(q.plan.sourceSQL(body.Format)), params, body.Parts)
}

// formatOf returns the format in which a query gets a block.
func formatOf(state inspect.TableState, body column.Body) string {
	if state.Release.NeedsHeaderRemoved(body) {
		return settings.WithoutHeader(body).Format
	}
	return body.Format
}

// runWithoutRows runs the same query with the same settings, on a block that has only its header.
func (q blockQuery) runWithoutRows(ctx context.Context, body column.Body) error {
	if body.Format != column.Native {
		empty := column.Body{Format: body.Format}
		if body.Format == column.RowWise || body.Format == "RowBinaryWithNamesAndTypes" {
			empty.Parts = body.Parts[:1]
		}
		// The format function gives this code for data without rows, in every format but Native. It shows that the format
		// and the types are valid, but the rest of the query has not been tried.
		if _, err := q.run(ctx, empty); !transport.HasCode(err, transport.CodeColumnNotInBlock) {
			return err
		}
	}
	_, err := q.run(ctx, emptyNative(q.plan.parsed))
	return err
}

// emptyNative returns a Native block with the columns and no rows.
func emptyNative(columns []schema.Column) column.Body {
	const rows = 0
	header := binary.AppendUvarint(nil, uint64(len(columns)))
	header = binary.AppendUvarint(header, rows)
	for _, c := range columns {
		for _, text := range []string{c.Name, c.Type} {
			header = binary.AppendUvarint(header, uint64(len(text)))
			header = append(header, text...)
		}
	}
	return column.Body{Format: column.Native, Parts: [][]byte{header}}
}
