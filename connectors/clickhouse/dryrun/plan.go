package dryrun

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/throws"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
)

// plan holds the parts of a query that does to a block what an insert would do.
type plan struct {
	// parsed are the columns that are read from the block.
	parsed []schema.Column
	// asTable says that the server gets the block as a table, which it reads many times faster than bytes in a string.
	// That takes a block which leaves no single value to a default.
	asTable bool
	// layers hold the other columns. The defaults in each layer read only parsed columns and earlier layers.
	layers [][]schema.Column
	checks []schema.Check
	// failures are SQL conditions. The first is never true, and only makes the server evaluate everything that could
	// throw. Each of the others is true for a row that fails the check at the previous index.
	failures []string
}

// newPlan plans for a chain of tables, of which each feeds the next.
func newPlan(body column.Body, tables []*catalog.Node) plan {
	p := plan{parsed: parsedColumns(body, tables[0])}
	p.asTable = body.Format == column.Native && settings.IsEncoded(body)
	known := map[string]bool{}
	for _, c := range p.parsed {
		known[c.Name] = true
	}
	mayThrow := []string{"0"}
	for _, n := range tables {
		missing := slices.DeleteFunc(slices.Clone(n.Columns), func(c schema.Column) bool { return known[c.Name] })
		p.layers = append(p.layers, inDependencyOrder(missing)...)
		for _, c := range missing {
			known[c.Name] = true
			if c.Kind != schema.Alias && len(c.Value) > 0 {
				mayThrow = append(mayThrow, partsOfDefault(c)...)
			}
		}
		mayThrow = append(mayThrow, keysOf(n)...)
		p.checks = slices.Concat(p.checks, n.Constraints, n.WriteChecks.Rules)
	}
	p.failures = failuresSQL(mayThrow, p.checks)
	return p
}

// partsOfDefault returns what a SELECT must read to do all that an insert does for a column that the block lacks.
// Unlike a SELECT, an insert evaluates every branch of such a default for every row.
func partsOfDefault(c schema.Column) []string {
	parts := []string{sqltext.Identifier(c.Name)}
	// A branch could not be evaluated without an alias that is defined outside it.
	if slices.Contains(c.Value.Names(), "AS") {
		return parts
	}
	return append(parts, throws.Branches(c.Value)...)
}

// keysOf returns the expressions, other than defaults and constraints, that a table evaluates for each row.
func keysOf(table *catalog.Node) (keys []string) {
	if table.PartitionKey != nil {
		keys = append(keys, table.PartitionKey.String())
	}
	if len(table.Shards) > 1 && !table.IsShardedAtRandom() {
		keys = append(keys, table.ShardingKey().String())
	}
	return append(keys, table.WriteChecks.Expressions...)
}

// failuresSQL returns a plan's failures. materialize keeps the server from seeing that the first is constant.
func failuresSQL(mayThrow []string, checks []schema.Check) []string {
	failures := []string{"materialize(ignore(" + strings.Join(mayThrow, ", ") + "))"}
	for _, check := range checks {
		failures = append(failures, failsSQL(check))
	}
	return failures
}

func failsSQL(check schema.Check) string { return "ifNull((" + check.Condition.String() + ") != 1, 1)" }

// inDependencyOrder groups columns so that the defaults of each group read no column of the same or a later group.
func inDependencyOrder(pending []schema.Column) (layers [][]schema.Column) {
	for len(pending) > 0 {
		var ready, later []schema.Column
		for _, c := range pending {
			names := c.Value.Names()
			isInput := func(other schema.Column) bool { return other.Name != c.Name && slices.Contains(names, other.Name) }
			if slices.ContainsFunc(pending, isInput) {
				later = append(later, c)
			} else {
				ready = append(ready, c)
			}
		}
		if ready == nil {
			// The server allows no cycles, so this only looks like one: a lambda's parameter has a column's name.
			return append(layers, later)
		}
		layers = append(layers, ready)
		pending = later
	}
	return layers
}

func (p plan) columns() []schema.Column { return slices.Concat(p.parsed, slices.Concat(p.layers...)) }

// sourceSQL returns the SQL of the block's rows, with all columns.
func (p plan) sourceSQL(formatName string) string {
	return withDefaults(p.parsedSQL(formatName), p.layers)
}

// parsedSQL returns the SQL of the block's rows, with the parsed columns. Unless the block is a table, it uses the
// format function, because the structure that this takes can have defaults.
func (p plan) parsedSQL(formatName string) string {
	if p.asTable {
		return transport.BlockTable
	}
	structure := sqltext.Join(p.parsed, func(c schema.Column) string {
		if len(c.Value) == 0 {
			return c.Declaration()
		}
		return c.Declaration() + " DEFAULT " + c.Value.String()
	})
	return fmt.Sprintf("format(%s, %s, (SELECT any(data) FROM %s))",
		sqltext.Literal(formatName), sqltext.Literal(structure), transport.BlockTable)
}

// withDefaults adds columns to a source of rows, each with its default. None is a constant, since an expression that
// throws for a constant does so even without rows, and would look like a fault of the table.
func withDefaults(source string, layers [][]schema.Column) string {
	for _, layer := range layers {
		defaults := sqltext.Join(layer, func(c schema.Column) string {
			return "materialize(" + c.CastSQL(c.Value.String()) + ") AS " + sqltext.Identifier(c.Name)
		})
		source = "(SELECT *, " + defaults + " FROM " + source + ")"
	}
	return source
}

// rejectedRowsSQL selects the number of each rejected row, and the index of the first check that it fails.
// indexOf counts from 1, and the first of the failures is not a check, so it subtracts 2.
func (p plan) rejectedRowsSQL(source string) string {
	return fmt.Sprintf("SELECT [toString(millrace_row), toString(millrace_check - 2)] "+
		"FROM (SELECT rowNumberInAllBlocks() AS millrace_row, indexOf([%s], 1) AS millrace_check FROM %s) "+
		"WHERE millrace_check > 0 ORDER BY millrace_row", strings.Join(p.failures, ", "), source)
}

var dictionaryFunction = regexp.MustCompile(`^(dict(Get|Has|IsIn)\w*|joinGet\w*)$`)

// expressionsSQL lists the plan's checks and defaults.
func (p plan) expressionsSQL() string {
	expressions := slices.Clone(p.failures)
	for _, c := range p.columns() {
		expressions = append(expressions, c.Value.String())
	}
	return strings.Join(expressions, ", ")
}

// dictionaryCalls returns the calls with which the SQL reads a dictionary or a Join table.
func dictionaryCalls(sql string) (calls []sqltext.Expr) {
	sqltext.Parse(sql).Each(func(e sqltext.Expr) {
		for i, term := range e {
			if term.IsCall() && dictionaryFunction.MatchString(term.Text) {
				calls = append(calls, e[i:i+2])
			}
		}
	})
	return calls
}

// parsedColumns returns the columns that the block's format reads, in its order.
func parsedColumns(body column.Body, table *catalog.Node) []schema.Column {
	var parsed []schema.Column
	for _, d := range body.Columns {
		c, _ := table.Column(d.Name)
		parsed = append(parsed, schema.Column{Name: d.Name, Type: d.Type, Value: c.Value})
	}
	if len(parsed) == 0 {
		isNotInserted := func(c schema.Column) bool { return c.IsDerived() || c.Kind == schema.Ephemeral }
		parsed = slices.DeleteFunc(slices.Clone(table.Columns), isNotInserted)
	}
	bound := map[string]bool{}
	for _, c := range parsed {
		bound[c.Name] = true
	}
	for i := range parsed {
		parsed[i].Value = sqltext.Parse(bindOmitted(parsed[i].Value, table, bound))
	}
	return parsed
}

// bindOmitted returns the SQL of a default that may read columns which the block omits. It wraps the default in a
// lambda for each such column, which binds the name to that column's own default. bound holds the names that need no
// lambda: those in the block, and those that are being expanded.
func bindOmitted(value sqltext.Expr, table *catalog.Node, bound map[string]bool) string {
	sql := value.String()
	names := value.Names()
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c, ok := table.Column(name)
		if !ok || bound[name] {
			continue
		}
		bound[name] = true
		omitted := c.CastSQL(bindOmitted(c.Value, table, bound))
		bound[name] = false
		sql = fmt.Sprintf("arrayMap(%s -> %s, [%s])[1]", sqltext.Identifier(name), sql, omitted)
	}
	return sql
}
