package mapping

import (
	"errors"
	"maps"
	"slices"

	"millrace/connectors/fault"
)

// With format=clickhouse:<Format>, the messages are joined into a block as they are, and the server parses them.

// checkJoinedKeys refuses the keys that need a message's fields.
func (m *Mapper) checkJoinedKeys() error {
	o := m.options
	needsFields := map[string]bool{
		"filter":           o.Filter != "",
		"envelope":         o.Envelope != "",
		"fields.unknown":   o.RejectUnknown,
		"table.create":     o.Create,
		"table.evolve":     o.Evolve,
		"clickhouse.table": m.tableName.needsDecoder(),
	}
	for _, r := range m.renames {
		needsFields[r.key] = r.template.needsDecoder()
	}
	for _, e := range m.transforms.Edits() {
		needsFields[e.Key] = true
	}
	for column := range o.From {
		needsFields[fromKey(column)] = true
	}
	for column := range o.Layout {
		needsFields[layoutKey(column)] = true
	}
	for column := range o.Overflow {
		needsFields[overflowKey(column)] = true
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(needsFields)) {
		if needsFields[key] {
			problems = append(problems, fault.KeyErrorf(key,
				"this needs a format that Millrace decodes, such as json; with %s only the server does", o.Format))
		}
	}
	return errors.Join(problems...)
}

// checkJoinedTable returns a setup fault if joined messages cannot be loaded into a plan's table.
func (m *Mapper) checkJoinedTable(p *plan) error {
	for _, def := range p.table.Columns {
		if _, hasSource := m.sources.Of(def.Name); hasSource {
			return fault.KeySetupf("format", "column %q of %s cannot be filled with %s; "+
				"drop it, or use a format that Millrace decodes", def.Name, p.table.Name, m.options.Format)
		}
	}
	if err := m.joined.Check(p.table, p.schema); err != nil {
		return fault.KeySetupf("format", "in %s, %w", p.table.Name, err)
	}
	return nil
}

func (t *target) writeJoined(message string, origin int64) error {
	// The insert names its columns, so the server would silently leave out one that was added since.
	t.schemaSensitive = true
	if err := t.rows.ExpectMessage(len(message)); err != nil {
		return err
	}
	err := t.rows.AppendMessage(origin, func(block []byte) ([]byte, error) { return t.framer.Frame(block, message) })
	if err != nil {
		return t.badRecord("", err)
	}
	return nil
}
