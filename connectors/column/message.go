package column

import (
	"fmt"
	"slices"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// maxMessageGrowth bounds the bytes that one message may add through zeros, defaults and values that its rows repeat.
// Without it, a small message with many elements could fill the worker's memory.
const maxMessageGrowth = 8 * record.MaxMessageBytes

// messageState is what all columns of one Rows record about the current message.
type messageState struct {
	ignored []Ignored
	// charged counts against maxMessageGrowth.
	charged int
	growth  *Growth
	// counts cover the time since TakeCounts, and atStart is their value before the current message.
	counts, atStart Counts
}

// Counts report on values that were not stored exactly as they came.
type Counts struct {
	// Overflows counts the values that were clamped or replaced by null, as their column's Overflow says.
	Overflows int
	// ChangedRule is set if the first release might have stored any value differently.
	ChangedRule bool
}

// TakeCounts returns the counts since the last call.
func (r *Rows) TakeCounts() Counts {
	counts := r.message.counts
	r.message.counts = Counts{}
	return counts
}

// UndoMessage drops the rows from the one that StartMessage named, and what was counted for them.
func (r *Rows) UndoMessage(start int) {
	r.Truncate(start)
	r.message.counts.Overflows = r.message.atStart.Overflows
}

// Ignored is a field within a column's value for which its tuple has no element.
type Ignored struct{ Column, Field string }

var errTooLarge = fmt.Errorf("the message would take more than %d MiB in the table's columns; "+
	"send fewer rows or elements in one", maxMessageGrowth>>20)

// charge counts bytes against the message's limit, and checks that there is memory for them.
func (m *messageState) charge(bytes int) error {
	if m.tryCharge(bytes) {
		return nil
	}
	m.charged += bytes
	if m.charged > maxMessageGrowth {
		return errTooLarge
	}
	return m.growth.Expect(bytes)
}

// tryCharge is the fast path of charge, and is inlined. It charges nothing if it returns false.
func (m *messageState) tryCharge(bytes int) bool {
	g := m.growth
	if g == nil || bytes > g.left || m.charged+bytes > maxMessageGrowth {
		return false
	}
	g.left -= bytes
	m.charged += bytes
	return true
}

// StartMessage begins the rows of one message, and returns the row at which they start.
func (r *Rows) StartMessage() int {
	r.message.charged = 0
	r.message.atStart = r.message.counts
	return r.Len()
}

// Repeat is Put for a value that every row of the message gets. Each copy counts against the message's limit.
func (r *Rows) Repeat(column int, v *format.Value) error {
	bytes := len(v.S)
	for _, inner := range v.Inside() {
		bytes += len(inner.Name) + len(inner.S)
	}
	if err := r.message.charge(bytes); err != nil {
		return r.recordError(r.columns[column].def.Name, err)
	}
	return r.Put(column, v)
}

// Ignored lists the fields for which a tuple had no element, since ForgetIgnored. The names point into the message.
func (r *Rows) Ignored() []Ignored { return r.message.ignored }

// ForgetIgnored empties the list of Ignored.
func (r *Rows) ForgetIgnored() {
	r.message.ignored = slices.Delete(r.message.ignored, 0, len(r.message.ignored))
}

// noteBytes is called for a value that a column does not read as text. The first release did read bytes as text there,
// so it might have stored another value.
func (m *messageState) noteBytes(v *format.Value) {
	if v.Kind == format.Bytes {
		m.counts.ChangedRule = true
	}
}
