package clickhouse

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
)

// trial is the query of a dry run. It selects the number of each refused row, and the index of
// the check that refuses it.
type trial struct {
	parsed []columnDef
	// layers add the other columns. Each reads only those of earlier ones.
	layers   [][]columnDef
	checks   []check
	verdicts []string
}

func newTrial(body column.Body, tables []*node) trial {
	t := trial{parsed: parsedColumns(body, tables[0])}
	known := map[string]bool{}
	for _, c := range t.parsed {
		known[c.name] = true
	}
	evaluated := []string{"0"}
	for _, n := range tables {
		missing := slices.DeleteFunc(slices.Clone(n.columns), func(c columnDef) bool { return known[c.name] })
		t.layers = append(t.layers, layers(missing)...)
		for _, c := range missing {
			if known[c.name] = true; c.kind != "ALIAS" && len(c.value) > 0 {
				evaluated = append(evaluated, sqltext.Identifier(c.name))
			}
		}
		if n.partitionKey != nil {
			evaluated = append(evaluated, n.partitionKey.String())
		}
		evaluated = append(evaluated, n.hazards.expressions...)
		t.checks = slices.Concat(t.checks, n.checks, n.hazards.rules)
	}
	// The first verdict is never 1. It makes the server work out what could throw.
	t.verdicts = []string{"materialize(ignore(" + strings.Join(evaluated, ", ") + "))"}
	for _, check := range t.checks {
		t.verdicts = append(t.verdicts, "ifNull(("+check.condition.String()+") != 1, 1)")
	}
	return t
}

func layers(pending []columnDef) [][]columnDef {
	var all [][]columnDef
	for len(pending) > 0 {
		var ready, later []columnDef
		for _, c := range pending {
			names := c.value.Names()
			if slices.ContainsFunc(pending, func(o columnDef) bool { return o.name != c.name && slices.Contains(names, o.name) }) {
				later = append(later, c)
			} else {
				ready = append(ready, c)
			}
		}
		if ready == nil { // Not a real cycle: a lambda's parameter has a column's name.
			ready, later = later, nil
		}
		all, pending = append(all, ready), later
	}
	return all
}

func (t trial) columns() []columnDef { return slices.Concat(t.parsed, slices.Concat(t.layers...)) }

// block reads millrace_block with the format function, whose structure can have defaults.
func (t trial) block(format string) string {
	structure := sqltext.Join(t.parsed, func(c columnDef) string {
		if len(c.value) == 0 {
			return c.declared()
		}
		return c.declared() + " DEFAULT " + c.value.String()
	})
	return fmt.Sprintf("format(%s, %s, (SELECT any(data) FROM millrace_block))", sqltext.Literal(format), sqltext.Literal(structure))
}

// whole adds the other columns to a source of the parsed ones.
func (t trial) whole(source string) string {
	for _, layer := range t.layers {
		source = "(SELECT *, " + sqltext.Join(layer, func(c columnDef) string {
			return c.filled(c.value.String()) + " AS " + sqltext.Identifier(c.name)
		}) + " FROM " + source + ")"
	}
	return source
}

func (t trial) refusals(rows string) string {
	return fmt.Sprintf("SELECT [toString(millrace_row), toString(millrace_check - 2)] FROM (SELECT rowNumberInAllBlocks() AS millrace_row, "+
		"indexOf([%s], 1) AS millrace_check FROM %s) WHERE millrace_check > 0 ORDER BY millrace_row", strings.Join(t.verdicts, ", "), rows)
}

// parsedColumns returns the columns that the format reads, in its order.
func parsedColumns(body column.Body, table *node) []columnDef {
	var parsed []columnDef
	for _, d := range body.Columns {
		c, _ := table.column(d.Name)
		parsed = append(parsed, columnDef{name: d.Name, typ: d.Type, value: c.value})
	}
	if len(parsed) == 0 {
		parsed = slices.DeleteFunc(slices.Clone(table.columns), func(c columnDef) bool { return c.derived() || c.kind == "EPHEMERAL" })
	}
	// A default may read a column that is left out. A lambda binds that name to what it would be.
	resolving := map[string]bool{}
	var resolve func(value sqltext.Expr) string
	resolve = func(value sqltext.Expr) string {
		sql := value.String()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(value.Names()))) {
			c, ok := table.column(name)
			if ok && !resolving[name] && !slices.ContainsFunc(parsed, func(p columnDef) bool { return p.name == name }) {
				resolving[name] = true
				sql = fmt.Sprintf("arrayMap(%s -> %s, [%s])[1]", sqltext.Identifier(name), sql, c.filled(resolve(c.value)))
				resolving[name] = false
			}
		}
		return sql
	}
	for i := range parsed {
		parsed[i].value = sqltext.Parse(resolve(parsed[i].value))
	}
	return parsed
}
