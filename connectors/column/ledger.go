package column

import (
	"fmt"
	"slices"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// maxClaim bounds how far one message can grow by zeros, defaults and values that its rows repeat.
const maxClaim = 8 * record.MaxMessageBytes

// ledger is what all the writers of one Rows note about the current message.
type ledger struct {
	ignored []Ignored
	claimed int
	growth  *Growth
	// counts are since TakeCounts, and atStart is what they were before the message.
	counts, atStart Counts
}

// Counts are about values that were not simply stored.
type Counts struct {
	// Overflows counts those that were clamped or taken for null, as their column's Overflow says.
	Overflows int
	// ChangedRule is set if the first release may have stored one otherwise.
	ChangedRule bool
}

// TakeCounts returns the counts since the last call.
func (r *Rows) TakeCounts() Counts {
	counts := r.ledger.counts
	r.ledger.counts = Counts{}
	return counts
}

// UndoMessage drops the rows from the one that StartMessage named, and what was counted for them.
func (r *Rows) UndoMessage(start int) {
	r.Cut(start)
	r.ledger.counts.Overflows = r.ledger.atStart.Overflows
}

// Ignored is a field within a column's value for which its tuple has no element.
type Ignored struct{ Column, Field string }

var errTooLarge = fmt.Errorf("the message would take more than %d MiB in the table's columns; send fewer rows or elements in one", maxClaim>>20)

func (l *ledger) claim(bytes int) error {
	if l.claimAtOnce(bytes) {
		return nil
	}
	if l.claimed += bytes; l.claimed > maxClaim {
		return errTooLarge
	}
	return l.growth.Expect(bytes)
}

// claimAtOnce is the usual case of claim, which is inlined. It claims nothing if it returns false.
func (l *ledger) claimAtOnce(bytes int) bool {
	g := l.growth
	if g == nil || bytes > g.left || l.claimed+bytes > maxClaim {
		return false
	}
	g.left -= bytes
	l.claimed += bytes
	return true
}

// StartMessage begins the rows of one message, and returns the row at which they start.
func (r *Rows) StartMessage() int {
	r.ledger.claimed = 0
	r.ledger.atStart = r.ledger.counts
	return r.Len()
}

// Repeat is Put for a value that every row of the message gets, and so counts against its limit.
func (r *Rows) Repeat(column int, v *format.Value) error {
	bytes := len(v.S)
	for _, inner := range v.Inside() {
		bytes += len(inner.Name) + len(inner.S)
	}
	if err := r.ledger.claim(bytes); err != nil {
		return r.bad(r.columns[column].def.Name, err)
	}
	return r.Put(column, v)
}

// Ignored lists the fields that tuples had no place for, since ForgetIgnored. It aliases the message.
func (r *Rows) Ignored() []Ignored { return r.ledger.ignored }

// ForgetIgnored empties the list of Ignored.
func (r *Rows) ForgetIgnored() {
	r.ledger.ignored = slices.Delete(r.ledger.ignored, 0, len(r.ledger.ignored))
}

// noteBytes is for a value that was not stored as text, which the first release did for bytes that spell one.
func (l *ledger) noteBytes(v *format.Value) {
	if v.Kind == format.Bytes {
		l.counts.ChangedRule = true
	}
}
