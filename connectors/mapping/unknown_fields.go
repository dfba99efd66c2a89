package mapping

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/mapping/infer"
)

const (
	// maxIgnoredNames bounds RowStats.Ignored.
	maxIgnoredNames = 100
	// OtherFields is the name under which RowStats.Ignored counts the fields beyond that limit.
	OtherFields = "(others)"
)

// handleUnknownFields rejects or counts the fields of the row just written that fed no column.
func (w *RowWriter) handleUnknownFields(t *target) error {
	defer t.resetRow()
	t.schemaSensitive = true
	options := &w.mapper.options
	for _, f := range t.unknown {
		if f.parent.storedWhole || f.value.Synthetic {
			continue
		}
		// table.evolve will add a column for a field that is null, as soon as a value shows its type.
		awaitsColumn := options.Evolve && f.value.Kind == format.Null
		if options.RejectUnknown && !awaitsColumn && !t.namesDerivedColumn(f) {
			return t.errUnknownField(f.parent.path + f.name)
		}
		w.ignored.count(f.field)
	}
	for _, inTuple := range t.rows.Ignored() {
		if options.RejectUnknown {
			return t.errUnknownField(inTuple.Column + "." + inTuple.Field)
		}
		w.ignored.countInTuple(inTuple)
	}
	return nil
}

// namesDerivedColumn reports whether a field is named like a MATERIALIZED or ALIAS column, which is never sent.
func (t *target) namesDerivedColumn(f fieldValue) bool {
	return f.parent == &t.root && slices.Contains(t.table.Derived, f.name)
}

func (t *target) errUnknownField(name string) error {
	return t.badRecord("", fmt.Errorf("field %q feeds no column of %s; add one, or set fields.unknown=ignore",
		shorten(name), t.table.Name))
}

// ignoredFields counts unknown fields. It counts on each field itself, so that a row costs no lookup by name.
type ignoredFields struct {
	// pending are the fields whose counts have not been added to byName yet.
	pending []*field
	byName  map[string]int
	// inTuples has a field to count on for each name that a tuple has no member for.
	inTuples map[column.Ignored]*field
}

func (c *ignoredFields) count(f *field) {
	f.ignored++
	if f.ignored > 1 {
		return
	}
	c.pending = append(c.pending, f)
	if len(c.pending) > maxUnknown {
		c.sumPending()
	}
}

func (c *ignoredFields) countInTuple(ignored column.Ignored) {
	f := c.inTuples[ignored]
	if f == nil {
		f = &field{name: strings.Clone(shorten(ignored.Field)), parent: &matcher{path: ignored.Column + "."}}
		if c.inTuples == nil || len(c.inTuples) >= maxUnknown {
			c.inTuples = map[column.Ignored]*field{}
		}
		c.inTuples[column.Ignored{Column: ignored.Column, Field: f.name}] = f
	}
	c.count(f)
}

// take returns the counts since the last call, or nil if there are none.
func (c *ignoredFields) take() map[string]int {
	c.sumPending()
	counts := c.byName
	c.byName = nil
	return counts
}

func (c *ignoredFields) sumPending() {
	for _, f := range c.pending {
		if c.byName == nil {
			c.byName = map[string]int{}
		}
		name := strings.ToValidUTF8(f.parent.path+shorten(f.name), "?")
		if c.byName[name] == 0 && len(c.byName) >= maxIgnoredNames {
			name = OtherFields
		}
		c.byName[name] += f.ignored
		f.ignored = 0
	}
	clear(c.pending)
	c.pending = c.pending[:0]
}

func shorten(name string) string {
	if len(name) > infer.MaxNameBytes {
		return name[:infer.MaxNameBytes] + "..."
	}
	return name
}
