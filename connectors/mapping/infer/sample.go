package infer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

// messageColumn takes the message of a format without fields, unless the config names a column for it.
const messageColumn = "message"

// Sample collects the columns of a new table from a set of rows, in the order in which they first appear.
type Sample struct {
	config Config
	names  []string
	// schemaTypes holds the types that are known without looking at values. They win over guesses.
	schemaTypes map[string]string
	guesses     map[string]*guess
	rows        int
}

// NewSample returns a Sample without rows.
func NewSample(config Config) *Sample {
	return &Sample{config: config, schemaTypes: map[string]string{}, guesses: map[string]*guess{}}
}

// Add takes the current row of a scope into account. It keeps no reference to the row.
func (s *Sample) Add(in *transform.Scope) error {
	s.rows++
	schema := in.Decoded.Schema
	var problems []error
	for _, c := range schema {
		s.schemaTypes[c.Name] = c.Type
		problems = append(problems, s.addValue(c.Name, nil))
	}
	if s.config.WholeMessage && !s.hasColumnForMessage() {
		s.schemaTypes[messageColumn] = typeString
		problems = append(problems, s.addValue(messageColumn, nil))
	}
	if schema == nil {
		if err := s.addFields(in.Row); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Sources.From)) {
		src := s.config.Sources.From[name]
		v, _ := in.Find(&src) // a key that cannot be read shows no type
		s.schemaTypes[name] = schemaType(schema, src)
		problems = append(problems, s.addValue(name, v))
	}
	return cmp.Or(problems...)
}

func (s *Sample) addFields(row *format.Value) error {
	for field := range row.Children {
		if field.Meaning == format.Declared || !s.config.getsColumn(field.Name) {
			continue
		}
		if err := s.addValue(field.Name, field); err != nil {
			return err
		}
	}
	return nil
}

// addValue notes that a column is needed, and that it must hold v unless that is nil.
func (s *Sample) addValue(name string, v *format.Value) error {
	g := s.guesses[name]
	if g == nil {
		if len(s.names) >= MaxColumns {
			return fault.Badf("its fields would make more than %d columns; keep those that vary in a Map or JSON column",
				MaxColumns)
		}
		name = strings.Clone(name)
		g = &guess{}
		s.names = append(s.names, name)
		s.guesses[name] = g
	}
	if v != nil {
		g.add(v, detectTimes)
	}
	return nil
}

func (s *Sample) hasColumnForMessage() bool {
	for _, src := range s.config.Sources.From {
		if src.Part == transform.WholeValue {
			return true
		}
	}
	return false
}

// Columns returns the columns. One with a guessed type is Nullable if any row had no value for it.
func (s *Sample) Columns() []column.Def { return s.columns(false) }

// NullableColumns is Columns with every guessed type Nullable, for a sample too small to show which fields
// every message has.
func (s *Sample) NullableColumns() []column.Def { return s.columns(true) }

func (s *Sample) columns(allNullable bool) []column.Def {
	var defs []column.Def
	for _, name := range s.names {
		g := *s.guesses[name]
		g.nullable = g.nullable || allNullable || g.count < s.rows
		known := s.schemaTypes[name]
		if s.config.hasLayout(name) && g.element == nil {
			g.scalar = typeInstant
			known = ""
		}
		defs = append(defs, newDef(name, cmp.Or(known, g.typeName())))
	}
	return defs
}
