package dryrun

import (
	"context"
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/throws"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// This file divides the work of a table or a view into the steps that a predictor tests.

// predictOnTarget names the rows for which RunOnTarget got an exception, if it can.
func predictOnTarget(ctx context.Context, state inspect.TableState, body column.Body) []RejectedRow {
	p := newPlan(body, targetTables(state))
	confirm := func(ctx context.Context, row column.Body) error { return FirstError(RunOnTarget(ctx, state, row)) }
	scope := throws.Scope{}
	addDefaults(scope, slices.Concat(p.layers...))
	last := step{
		source:    numbered(p.parsedSQL(formatOf(state, body))),
		rowColumn: firstRowColumn,
		causes:    tableCauses(scope, p.failures, nil),
	}
	return predictor{
		rejecter: "table " + state.Table.Name.String(),
		query:    newBlockQuery(state, p, body, nil),
		body:     body,
		confirm:  confirm,
	}.predict(ctx, append(parsingSteps(state, p.parsed, body), last))
}

// parsingSteps has a step for each default that the server computes while it parses the block, for the rows that omit
// the column.
func parsingSteps(state inspect.TableState, parsed []schema.Column, body column.Body) (steps []step) {
	if body.Format != column.RowWise {
		return nil
	}
	withoutDefaults := slices.Clone(parsed)
	var computed []string
	for i, c := range parsed {
		if len(c.Value) > 0 && !c.HasConstantDefault() {
			withoutDefaults[i].Value = nil
			computed = append(computed, c.Name)
		}
	}
	source := numbered(plan{parsed: withoutDefaults}.parsedSQL(formatOf(state, body)))
	isComputed := func(name string) bool { return slices.Contains(computed, name) }
	for _, c := range parsed {
		if isComputed(c.Name) && !slices.ContainsFunc(c.Value.Names(), isComputed) {
			causes := throws.Causes(sqltext.Parse(c.CastSQL(c.Value.String())))
			steps = append(steps, step{source: source, rowColumn: firstRowColumn, causes: causes, omitted: c.Name})
		}
	}
	return steps
}

// addDefaults makes no column a constant, since the server would evaluate a condition on that before any row guards it.
func addDefaults(scope throws.Scope, columns []schema.Column) {
	for _, c := range columns {
		scope[c.Name] = sqltext.Parse("materialize(" + c.CastSQL(c.Value.String()) + ")")
		if len(c.Value) > 0 {
			scope.AddAliases(c.Value)
		}
	}
}

// tableCauses returns the causes of exceptions in a plan's failures, and then one for each of the checks.
func tableCauses(scope throws.Scope, failures []string, checks []schema.Check) (causes []throws.Cause) {
	for _, failure := range failures {
		expanded, _ := scope.Expand(sqltext.Parse(failure))
		causes = append(causes, throws.Causes(expanded)...)
	}
	for _, check := range checks {
		if fails, ok := scope.Expand(sqltext.Parse(failsSQL(check))); ok {
			causes = append(causes, throws.Cause{Expression: check.Condition.String(), Condition: fails.String()})
		}
	}
	return causes
}

// predict names the rows that made the trial fail, if it can.
func (t trial) predict(ctx context.Context, body column.Body) []RejectedRow {
	path := t.table.Path()
	rows := rowsOfTarget(t.state, body)
	rows.SQL = numbered(rows.SQL)
	rows.rowColumn = firstRowColumn
	var steps []step
	for _, n := range path[1 : len(path)-1] {
		if n == t.table.Parent && n.IsView() {
			steps = append(steps, rows.viewStep(n))
		}
		if err := rows.enter(ctx, n); err != nil {
			rows.rowColumn = ""
		}
	}
	t.state.Release.AllowTypes(rows.Settings, t.table.Columns)
	if rows.rowColumn != "" {
		steps = append(steps, rows.tableStep(t.table))
	}
	confirm := func(ctx context.Context, row column.Body) error {
		if err := t.run(ctx, row); isRowError(err) {
			return t.badRecord(err)
		}
		return fault.Errorf("%s has not rejected the row", t)
	}
	return predictor{rejecter: t.String(), query: rows.query, body: body, confirm: confirm}.predict(ctx, steps)
}

// tableStep is the step in which a table converts the rows, completes them and checks them.
func (r *Rows) tableStep(table *catalog.Node) step {
	supplied, computed := r.suppliedTo(table)
	scope := throws.Scope{}
	addDefaults(scope, computed)
	for _, c := range supplied {
		if r.types[c.Name] != c.Type {
			scope[c.Name] = sqltext.Parse(c.CastSQL(sqltext.Identifier(c.Name)))
		}
	}
	failures, checks := failuresOf(table, namesOf(supplied))
	return step{source: r.sourceOf(table), rowColumn: r.rowColumn, causes: tableCauses(scope, failures, checks)}
}

// aggregateFunction matches the common aggregate functions, whose results belong to no single row.
var aggregateFunction = regexp.MustCompile(
	`^(count|sum|avg|min|max|any|argM|uniq|quantile|median|group|topK|stddev|var[PS]|first_value|last_value)`)

// viewStep is the step in which a view evaluates its expressions for each row. It has no causes if the query is such
// that the server may never evaluate them for some row.
func (r *Rows) viewStep(view *catalog.Node) step {
	query := sqltext.Parse(withSource(view, r.inputOf(view)))
	if r.rowColumn == "" || !isSimpleSelect(query) {
		return step{}
	}
	clauses := query.Clauses("WITH", "SELECT", "FROM", "WHERE", "GROUP", "ORDER", "SETTINGS")
	scope := throws.Scope{}
	for _, keyword := range []string{"WITH", "SELECT", "WHERE", "GROUP"} {
		if clauses[keyword].At(0).Is("DISTINCT", "BY") {
			clauses[keyword] = clauses[keyword][1:]
		}
		scope.AddAliases(clauses[keyword])
	}
	// The step's query has no aliases, so a join must not need one.
	joins := clauses["FROM"][min(1, len(clauses["FROM"])):]
	needsAlias := slices.ContainsFunc(joins.Names(), func(name string) bool { return len(scope[name].Calls()) > 0 })
	where, ok := scope.Expand(clauses["WHERE"])
	if needsAlias || !ok {
		return step{}
	}
	selected, _ := scope.Expand(clauses["SELECT"])
	keys, _ := scope.Expand(clauses["GROUP"])
	causes := append(throws.Causes(keys), throws.Causes(selected)...)
	if len(where) > 0 {
		causes = append(throws.Causes(where), throws.Where(where, causes)...)
	}
	causes = slices.DeleteFunc(causes, func(c throws.Cause) bool {
		return slices.ContainsFunc(sqltext.Parse(c.Condition).Calls(), aggregateFunction.MatchString)
	})
	s := step{source: clauses["FROM"].String(), rowColumn: r.rowColumn, causes: causes}
	if settings := clauses["SETTINGS"]; len(settings) > 0 {
		s.settings = " SETTINGS " + settings.String()
	}
	return s
}

// isSimpleSelect reports whether a query is one SELECT, in which only joins and WHERE keep a row from being evaluated.
func isSimpleSelect(query sqltext.Expr) bool {
	isOther := func(t sqltext.Term) bool {
		return t.Is("UNION", "INTERSECT", "HAVING", "QUALIFY", "LIMIT", "OFFSET", "OVER", "REPLACE", "APPLY", "PREWHERE")
	}
	return !slices.ContainsFunc(query, isOther) && !slices.Contains(query.Calls(), "arrayJoin")
}

// firstRowColumn holds the index of each row in the block. Each view passes it on under a longer name.
const firstRowColumn = "millrace_row"

func numbered(source string) string {
	return "(SELECT *, rowNumberInAllBlocks() AS " + firstRowColumn + " FROM " + source + noPushdown + ")"
}

// passRowColumn makes a view's query select the rows' indexes too. If the view merges rows, they lose their indexes.
func (r *Rows) passRowColumn(sql string) string {
	query := sqltext.Parse(sql)
	from := slices.IndexFunc(query, func(t sqltext.Term) bool { return t.Is("FROM") })
	mergesRows := slices.ContainsFunc(query, func(t sqltext.Term) bool { return t.Is("GROUP", "DISTINCT") })
	if r.rowColumn == "" || from < 0 || mergesRows || !isSimpleSelect(query) {
		r.rowColumn = ""
		return sql
	}
	before := r.rowColumn
	r.rowColumn += "_"
	return query[:from].String() + ", " + before + " AS " + r.rowColumn + " " + query[from:].String()
}
