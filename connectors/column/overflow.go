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

// errAsNull is returned by put, which has then written nothing, for a value that is to be treated as null.
var errAsNull = errors.New("it counts as null, which has no place here")

// isAsNull does not unwrap: a wrapped errAsNull is about a part of the value, such as a map's key.
func isAsNull(err error) bool { return err == errAsNull } //nolint:errorlint // see above

// overflow applies the column's Overflow to a value that is out of range. It returns nil if the caller must clamp it.
func (opts *typeOptions) overflow(b *buffer, v *format.Value, why string) error {
	switch opts.Overflow {
	case OverflowClamp:
		b.state.counts.Overflows++
		return nil
	case OverflowNull:
		b.state.counts.Overflows++
		return errAsNull
	default:
		if opts.Overflow != overflowNotOffered {
			why += ", or set column." + b.state.column + ".overflow to clamp or null"
		}
		return b.reject(v, why)
	}
}

// overflowNotOffered is for the members of a Variant and the paths of a JSON column, to which
// the column's Overflow does not apply.
const overflowNotOffered Overflow = "-"

func (opts typeOptions) withoutOverflow() typeOptions {
	opts.Overflow = overflowNotOffered
	return opts
}
