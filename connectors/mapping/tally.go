package mapping

import (
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

const (
	// maxIgnoredNames bounds Tally.Ignored; further names are counted as OtherFields.
	maxIgnoredNames = 100
	// OtherFields stands for the names that Tally.Ignored has no room for.
	OtherFields = "(others)"
)

// RowStats counts what gave no row or no value.
type RowStats struct {
	// Blank counts messages without rows, and Filtered the rows that the filter dropped.
	Blank, Filtered int
	// Overflows counts the values that were clamped or taken for null by column.NAME.overflow.
	Overflows int
	// ChangedRule is set if the first release may have made other rows of these records. It allows
	// for reshape.N only after NoteChangedRules.
	ChangedRule bool
	// Ignored counts unknown fields by name.
	Ignored map[string]int
	// SchemaSensitive is set when an ALTER that we have not seen might change these rows, unnoticed by the
	// server: a field was ignored, or a default was filled in.
	SchemaSensitive bool
	// Split is set if a record may have rows in several tables.
	Split bool
}

// TakeStats returns the counts since the last call.
func (s *RowWriter) TakeStats() RowStats {
	s.sumIgnored()
	tally := s.tally
	for _, t := range s.targets {
		tally.SchemaSensitive = t.rows.Defaulted() || t.unsure || tally.SchemaSensitive
		t.unsure = false
		counts := t.rows.TakeCounts()
		tally.Overflows += counts.Overflows
		tally.ChangedRule = tally.ChangedRule || counts.ChangedRule
	}
	s.tally = RowStats{}
	return tally
}

// settleUnknown rejects or counts the fields of the last row that fed nothing.
func (s *RowWriter) settleUnknown(t *target) error {
	defer t.forget()
	t.unsure = true
	for _, f := range t.unknown {
		if f.in.covered || f.value.Aside {
			continue
		}
		if s.mapper.options.RejectUnknown && !t.derived(f) && (!s.mapper.options.Evolve || f.value.Kind != format.Null) {
			return t.rejected(f.in.path + f.name)
		}
		s.count(f.field)
	}
	for _, ignored := range t.rows.Ignored() {
		if s.mapper.options.RejectUnknown {
			return t.rejected(ignored.Column + "." + ignored.Field)
		}
		f := s.inTuples[ignored]
		if f == nil {
			f = &field{name: strings.Clone(shorten(ignored.Field)), in: &matcher{path: ignored.Column + "."}}
			if s.inTuples == nil || len(s.inTuples) >= maxUnknown {
				s.inTuples = map[column.Ignored]*field{}
			}
			s.inTuples[column.Ignored{Column: ignored.Column, Field: f.name}] = f
		}
		s.count(f)
	}
	return nil
}

func (t *target) rejected(name string) error {
	return t.bad("", fmt.Errorf("field %q feeds no column of %s; add one, or set fields.unknown=ignore", shorten(name), t.table.Name))
}

// count counts on the field itself, so that a row costs no lookup by name.
func (s *RowWriter) count(f *field) {
	if f.ignored++; f.ignored > 1 {
		return
	}
	if s.counted = append(s.counted, f); len(s.counted) > maxUnknown {
		s.sumIgnored()
	}
}

func (s *RowWriter) sumIgnored() {
	for _, f := range s.counted {
		if s.tally.Ignored == nil {
			s.tally.Ignored = map[string]int{}
		}
		name := strings.ToValidUTF8(f.in.path+shorten(f.name), "?")
		if s.tally.Ignored[name] == 0 && len(s.tally.Ignored) >= maxIgnoredNames {
			name = OtherFields
		}
		s.tally.Ignored[name] += f.ignored
		f.ignored = 0
	}
	clear(s.counted)
	s.counted = s.counted[:0]
}

func shorten(name string) string {
	if len(name) > maxNameBytes {
		return name[:maxNameBytes] + "..."
	}
	return name
}
