package mapping

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/format/joined"
)

// useJoined sets the mapper up for a format that the server parses, and refuses the keys that need
// a message's fields.
func (m *Mapper) useJoined(name string) error {
	f, err := joined.Lookup(name)
	if err != nil {
		return fmt.Errorf("format: %w", err)
	}
	m.value, m.joined = f, f
	o := m.options
	used := map[string]bool{
		"filter": o.Filter != "", "envelope": o.Envelope != "", "fields.unknown": o.RejectUnknown,
		"table.create": o.Create, "table.evolve": o.Evolve,
		"clickhouse.table": m.route.needsFields(),
	}
	for _, r := range m.renames {
		used[r.key] = r.template.needsFields()
	}
	for _, e := range m.edits {
		used[e.key] = true
	}
	for column := range o.From {
		used[fromKey(column)] = true
	}
	for column := range o.Layout {
		used[layoutKey(column)] = true
	}
	for column := range o.Overflow {
		used[overflowKey(column)] = true
	}
	problems := []error{o.Unused(o.Format)}
	for _, key := range slices.Sorted(maps.Keys(used)) {
		if used[key] {
			problems = append(problems, fmt.Errorf("%s: this needs a format that Millrace decodes, such as json; with %s only the server does", key, o.Format))
		}
	}
	return errors.Join(problems...)
}

func (m *Mapper) checkJoined(p *plan) error {
	for _, def := range p.table.Columns {
		if _, ok := m.sourceOf(def.Name); ok {
			return fault.Setupf("format: column %q of %s cannot be filled with %s; drop it, or use a format that Millrace decodes",
				def.Name, p.table.Name, m.options.Format)
		}
	}
	if err := m.joined.Check(p.table, p.schema); err != nil {
		return fault.Setupf("format: in %s, %w", p.table.Name, err)
	}
	return nil
}

func (t *target) writeJoined(message string, origin int64) error {
	t.unsure = true // the insert names the columns, so the server would pass over a new one
	if err := t.rows.ExpectMessage(len(message)); err != nil {
		return err
	}
	err := t.rows.AppendMessage(origin, func(block []byte) ([]byte, error) { return t.framer.Frame(block, message) })
	if err != nil {
		return t.bad("", err)
	}
	return nil
}
