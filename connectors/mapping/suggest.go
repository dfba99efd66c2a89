package mapping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/debezium"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

// maxColumns bounds the tables that messages shape.
const maxColumns = 1000

// survey gathers the columns that some rows call for, in the order in which they first appear.
type survey struct {
	mapper  *Mapper
	names   []string
	offered map[string]string
	guesses map[string]*guess
	rows    int
}

func (m *Mapper) newSurvey() *survey {
	return &survey{mapper: m, offered: map[string]string{}, guesses: map[string]*guess{}}
}

func (s *survey) guessFor(name string) (*guess, error) {
	if g := s.guesses[name]; g != nil {
		return g, nil
	}
	if len(s.names) >= maxColumns {
		return nil, fault.Badf("its fields would make more than %d columns; keep those that vary in a Map or JSON column", maxColumns)
	}
	name = strings.Clone(name)
	s.names, s.guesses[name] = append(s.names, name), &guess{}
	return s.guesses[name], nil
}

// see takes in the row that is in scope, and the columns that its format offers.
func (s *survey) see(in *scope, schema []format.Column) error {
	s.rows++
	note := func(name string, v *format.Value) error {
		g, err := s.guessFor(name)
		if err == nil && v != nil {
			g.see(v, true)
		}
		return err
	}
	var problems []error
	for _, c := range schema {
		problems = append(problems, note(c.Name, nil))
		s.offered[c.Name] = c.Type
	}
	if s.mapper.isRaw() && !s.mapper.takesValue() {
		s.offered["message"] = typeString
		problems = append(problems, note("message", nil))
	}
	for field := range in.row.Children {
		if _, sourced := s.mapper.sourceOf(field.Name); schema == nil && !sourced && field.Meaning != format.Declared && plausibleColumn(field.Name) {
			if err := note(field.Name, field); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.mapper.from)) {
		src := s.mapper.from[name]
		v, _ := in.find(&src) // a key that cannot be read shows no type
		s.offered[name] = offeredType(schema, src)
		problems = append(problems, note(name, v))
	}
	return cmp.Or(problems...)
}

// offeredType returns the type that a schema gives to a source, if it is one of its fields.
func offeredType(schema []format.Column, src source) string {
	if src.part == rowPath && len(src.path) == 1 {
		for _, c := range schema {
			if c.Name == src.path[0].name {
				return c.Type
			}
		}
	}
	return ""
}

func (m *Mapper) takesValue() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.from)), func(s source) bool { return s.part == wholeValue })
}

// defs returns the columns. With cautious set, those whose type was inferred are Nullable.
func (s *survey) defs(cautious bool) []column.Def {
	defs := make([]column.Def, len(s.names))
	for i, name := range s.names {
		g := s.guesses[name]
		g.nullable = g.nullable || cautious || g.count < s.rows
		if _, timed := s.mapper.layouts[name]; timed && g.element == nil {
			g.scalar, s.offered[name] = typeInstant, ""
		}
		defs[i] = column.Def{Name: name, Type: unnested(name, cmp.Or(s.offered[name], g.typeName()))}
	}
	return defs
}

// Suggest returns columns for some messages: those of their schema, or else types that hold all their
// values. It passes over bad records, unless all are bad.
func (m *Mapper) Suggest(ctx context.Context, records []record.Record) ([]column.Def, error) {
	return m.SuggestWithin(ctx, records, nil)
}

// SuggestWithin is Suggest with memory from a source.
func (m *Mapper) SuggestWithin(ctx context.Context, records []record.Record, source memory.Source) ([]column.Def, error) {
	if m.joined != nil {
		return nil, fmt.Errorf("format: only the server reads %s, so create the table by hand", m.options.Format)
	}
	survey, sheet := m.newSurvey(), m.NewRowWriter(nil)
	sheet.Limit(source, 0)
	defer sheet.Unlimit()
	sheet.valueOut.Row = func(row *format.Value) error {
		if sheet.row = row; m.edits != nil {
			if left, err := sheet.reshape(); !left {
				return err
			}
		}
		return survey.see(&sheet.scope, sheet.valueOut.Schema)
	}
	var firstBad error
	for i := range records {
		err := format.AsProven(sheet.Append(ctx, &records[i], 0))
		if err != nil && fault.KindOf(err) != fault.BadRecord {
			return nil, err
		}
		firstBad = cmp.Or(firstBad, err)
	}
	if len(survey.names) == 0 {
		return nil, cmp.Or(firstBad, errors.New("no message has a field to make a column of; produce one first"))
	}
	if m.options.Envelope != "" {
		return m.keyed(ctx, survey.defs(false), records)
	}
	return survey.defs(false), nil
}

// keyed gives the columns of a table for changes their roles. Its key is that of the records.
func (m *Mapper) keyed(ctx context.Context, defs []column.Def, records []record.Record) ([]column.Def, error) {
	found := false
	out := format.Builder{Row: func(key *format.Value) error {
		for field := range key.Children {
			if i := slices.IndexFunc(defs, func(d column.Def) bool { return d.Name == field.Name }); i >= 0 {
				defs[i].Role, found = column.RoleKey, true
			}
		}
		return nil
	}}
	for i := 0; i < len(records) && !found; i++ {
		key := record.Record{Partition: records[i].Partition, Value: records[i].Key, Headers: records[i].Headers}
		_ = m.key.NewDecoder().Decode(ctx, &key, &out) // the next key may do
		out.Reset()
	}
	if !found {
		return nil, errors.New("no record's key names the source table's primary key; create the table by hand, ordered by that")
	}
	defs = slices.DeleteFunc(defs, func(d column.Def) bool { return d.Name == debezium.Version || d.Name == debezium.Deleted })
	return append(defs,
		column.Def{Name: debezium.Version, Type: "UInt64", Role: column.RoleVersion},
		column.Def{Name: debezium.Deleted, Type: "UInt8", Role: column.RoleDeleted}), nil
}
