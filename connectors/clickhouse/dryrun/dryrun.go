// Package dryrun puts a block through a table's parser, defaults, constraints, views and shards with a SELECT, so
// nothing is written.
package dryrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// RejectedRow is a row of a block that fails one of the table's checks.
type RejectedRow struct {
	Row int
	Err error
}

// RunOnTarget tries a block on the target table and, if that is a Distributed table, on one of its shards. It returns
// every rejected row if it can identify them. Otherwise it returns a fault.BadRecord error if any row is bad.
func RunOnTarget(ctx context.Context, state inspect.TableState, body column.Body) ([]RejectedRow, error) {
	rejected, err := RunOn(ctx, state, body, targetTables(state)...)
	// When the server parses the messages, one message may be any number of rows, so a row's number does not help.
	if len(rejected) > 0 && !settings.IsEncoded(body) {
		return nil, rejected[0].Err
	}
	return rejected, err
}

// targetTables returns the target table, and the first of its shards that the block goes to.
func targetTables(state inspect.TableState) []*catalog.Node {
	for _, shard := range state.Graph.RootShards() {
		if isReached(state, shard) {
			return []*catalog.Node{state.Graph.Root, shard}
		}
	}
	return []*catalog.Node{state.Graph.Root}
}

// isReached reports whether a block that is sent under the state gets to a table or view.
func isReached(state inspect.TableState, n *catalog.Node) bool {
	leadsThere := func(destination *catalog.Node) bool { return slices.Contains(destination.Path(), n) }
	return state.Only == nil || slices.ContainsFunc(state.Destinations(), leadsThere)
}

// RunOn tries a block on the given tables, of which each feeds the next.
func RunOn(
	ctx context.Context, state inspect.TableState, body column.Body, tables ...*catalog.Node,
) ([]RejectedRow, error) {
	name := state.Table.Name
	if err := state.Release.CheckTypes(name, body); err != nil {
		return nil, err
	}
	p := newPlan(body, tables)
	q := newBlockQuery(state, p, body, p.rejectedRowsSQL)
	rows, err := q.run(ctx, body)
	if err != nil {
		return nil, q.classifyError(ctx, body, err)
	}
	causes := make([]error, len(p.checks))
	for i, check := range p.checks {
		causes[i] = BadRecord(name, checkError(name, check))
	}
	if err := transport.CheckWidth(rows, 2); err != nil {
		return nil, err
	}
	var rejected []RejectedRow
	for _, row := range rows {
		check := transport.Int(row[1])
		if check < 0 || check >= int64(len(causes)) {
			return nil, transport.ErrBadReply
		}
		rejected = append(rejected, RejectedRow{Row: int(transport.Int(row[0])), Err: causes[check]})
	}
	return rejected, nil
}

// FirstError returns the error of the first rejected row, or else err.
func FirstError(rejected []RejectedRow, err error) error {
	if len(rejected) > 0 {
		return rejected[0].Err
	}
	return err
}

func checkError(table dbname.Table, check schema.Check) error {
	return fmt.Errorf("constraint %s of %s refuses the row: CHECK %.300s",
		sqltext.Identifier(check.Name), table, check.Condition)
}

// BadRecord returns the error for a row that a table rejects.
func BadRecord(table dbname.Table, cause error) error {
	return &fault.Error{Kind: fault.BadRecord, Table: table.String(), Err: cause}
}

// classifyError turns the error of a dry run into a bad record, but only if the block's rows caused it. An error that
// also occurs without the rows must not make a dead letter.
func (q blockQuery) classifyError(ctx context.Context, body column.Body, cause error) error {
	name := q.state.Table.Name
	tableErr := q.runWithoutRows(ctx, body)
	if tableErr == nil {
		tableErr = q.checkDictionaries(ctx, cause)
	}
	if tableErr != nil {
		return fault.Errorf("cannot try the rows on %s: %w", name, tableErr)
	}
	if x, ok := errors.AsType[*transport.Exception](cause); ok && x.MayBeRowError() {
		return BadRecord(name, x)
	}
	return cause
}

// checkDictionaries returns the error of a dictionary that fails with the same code as cause for a row of zeros too.
// A dictionary is loaded when it is first read, and its loading can fail with the same errors as a bad value.
func (q blockQuery) checkDictionaries(ctx context.Context, cause error) error {
	original, ok := errors.AsType[*transport.Exception](cause)
	calls := dictionaryCalls(q.plan.expressionsSQL())
	if !ok || len(calls) == 0 {
		return nil
	}
	zeros := sqltext.Join(q.plan.columns(), func(c schema.Column) string {
		return "materialize(" + c.CastSQL("") + ") AS " + sqltext.Identifier(c.Name)
	})
	params := url.Values{}
	q.state.Release.AllowTypes(params, q.plan.columns())
	for _, call := range calls {
		err := q.state.Server.Exec(ctx, "SELECT "+call.String()+" FROM (SELECT "+zeros+" FROM numbers(1))", params)
		x, isException := errors.AsType[*transport.Exception](err)
		if err != nil && (!isException || x.Code == original.Code) {
			return err
		}
	}
	return nil
}

// Show returns a block's rows as the table would store them, each as a JSON object. The block must have passed Run.
func Show(ctx context.Context, state inspect.TableState, body column.Body) ([]json.RawMessage, error) {
	root := state.Graph.Root
	stored := slices.DeleteFunc(slices.Clone(root.Columns), func(c schema.Column) bool { return !c.IsStored() })
	values := sqltext.Join(stored, func(c schema.Column) string {
		return "ifNull(toJSONString(" + sqltext.Identifier(c.Name) + "), 'null')"
	})
	rows, err := Select(ctx, state, body, root, func(source string) string {
		return fmt.Sprintf("SELECT CAST([%s], 'Array(String)') FROM %s "+
			"SETTINGS output_format_json_quote_denormals = 1, output_format_json_quote_64bit_integers = 0", values, source)
	})
	if err := cmp.Or(err, transport.CheckWidth(rows, len(stored))); err != nil {
		return nil, err
	}
	objects := make([]json.RawMessage, len(rows))
	for i, row := range rows {
		members := make([]string, len(row))
		for k, value := range row {
			name, _ := json.Marshal(stored[k].Name)
			members[k] = string(name) + ":" + strings.ToValidUTF8(value, "\uFFFD")
		}
		objects[i] = json.RawMessage("{" + strings.Join(members, ",") + "}")
	}
	return objects, nil
}
