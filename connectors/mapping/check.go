package mapping

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agnivade/levenshtein"

	"millrace/connectors/column"
)

// Check lists what keeps the options from feeding a table as the user means them to.
func (m *Mapper) Check(t *column.Table) []error {
	p := m.compile(t)
	var problems []error
	if p.problem != nil {
		problems = append(problems, p.problem)
	}
	if m.joined != nil {
		return problems
	}
	for i, def := range t.Columns {
		_, sourced := m.from[def.Name]
		_, laidOut := m.layouts[def.Name]
		switch err := p.schema.Problem(i); {
		case err != nil && (sourced || def.Default != column.DefaultComputed):
			problems = append(problems, fmt.Errorf("column %q of %s cannot be fed: %w; compute it in a DEFAULT, "+
				"or in a materialized view over a Null table", def.Name, t.Name, err))
		case laidOut && !p.schema.Timed(i):
			problems = append(problems, fmt.Errorf("%s: the column is %s, which reads no such layout", layoutKey(def.Name), def.Type))
		case m.options.Overflow[def.Name] != "" && !p.schema.Bounded(i):
			problems = append(problems, fmt.Errorf("%s: the column is %s, and this key is for times and numbers", overflowKey(def.Name), def.Type))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.from)) {
		problems = append(problems, m.checkName(t, fromKey(name), name)...)
	}
	for _, name := range slices.Sorted(maps.Keys(m.layouts)) {
		problems = append(problems, m.checkName(t, layoutKey(name), name)...)
		if err := m.layouts[name].Check(); err != nil {
			problems = append(problems, ofKey(layoutKey(name), err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.options.Overflow)) {
		problems = append(problems, m.checkName(t, overflowKey(name), name)...)
	}
	return problems
}

// checkName makes sure that a key names a column.
func (m *Mapper) checkName(t *column.Table, key, name string) []error {
	if slices.Contains(t.Derived, name) {
		return []error{fmt.Errorf("%s: the column is MATERIALIZED or ALIAS in %s, and is never sent", key, t.Name)}
	}
	nearest, distance := "", 3
	for _, def := range t.Columns {
		if d := levenshtein.ComputeDistance(name, def.Name); d < distance {
			nearest, distance = def.Name, d
		}
	}
	// Of several tables, only some may have the column; and table.evolve adds it.
	if distance == 0 || m.options.Evolve || m.route.byMessage() || len(m.options.TableMap) > 0 {
		return nil
	}
	if nearest != "" {
		return []error{fmt.Errorf("%s: %s has no such column; did you mean %q?", key, t.Name, nearest)}
	}
	return []error{fmt.Errorf("%s: %s has no such column; add it, or drop the key", key, t.Name)}
}
