package column

import (
	"errors"

	"millrace/connectors/format"
)

// Overflow says what becomes of a time or a number outside its column's range.
type Overflow string

// The choices. The zero Overflow is OverflowBad.
const (
	OverflowBad   Overflow = "bad"
	OverflowClamp Overflow = "clamp"
	OverflowNull  Overflow = "null"
)

// errAsNull is what a writer returns, having written nothing, for a value that is to count as null.
var errAsNull = errors.New("it counts as null, which has no place here")

// isAsNull does not unwrap: a wrapped errAsNull is about a part of the value, such as a map's key.
func isAsNull(err error) bool { return err == errAsNull } //nolint:errorlint // see above

// overflow decides on a value that is out of range. It returns nil if the writer is to clamp it.
func (r *reading) overflow(b *buffer, v *format.Value, why string) error {
	switch r.Overflow {
	case OverflowClamp:
		b.notes.counts.Overflows++
		return nil
	case OverflowNull:
		b.notes.counts.Overflows++
		return errAsNull
	default:
		if r.Overflow != overflowNotOffered {
			why += ", or set column." + b.notes.column + ".overflow to clamp or null"
		}
		return b.refuse(v, why)
	}
}

// overflowNotOffered is for the members of a Variant and the paths of a JSON column, to which
// the column's Overflow does not apply.
const overflowNotOffered Overflow = "-"

func (r reading) withoutOverflow() reading {
	r.Overflow = overflowNotOffered
	return r
}
