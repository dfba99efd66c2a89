package column

import (
	"time"

	"millrace/connectors/format"
)

// shape says how a type's values lie in a buffer and on the wire.
type shape uint8

const (
	fixedShape    shape = iota // data holds values of one width
	stringShape                // data holds each value after its length; ends say where each stops
	jsonShape                  // like stringShape; the server parses the text
	dynamicShape               // like stringShape, but each value follows its type instead of its length
	nullableShape              // data holds a flag for each row; the one kid has a value for each too
	arrayShape                 // ends say where each row's elements stop in the one kid
	tupleShape                 // each kid has a value for each row
	variantShape               // data says which kid has the row's value, and ends where
)

// family groups the types that hold the same sort of thing.
type family uint8

const (
	otherFamily family = iota
	boolFamily
	integerFamily
	floatFamily
	decimalFamily
	stringFamily
	enumFamily
	dateFamily
	instantFamily
	clockFamily
	arrayFamily
	mapFamily
	tupleFamily
	jsonFamily
)

// kind is a compiled ClickHouse type. It never changes, so all buffers of a column share it.
type kind struct {
	// put appends a value that is not blank. It holds the type's one set of checks. After an error
	// other than errAsNull the buffer must be cut.
	put   func(*buffer, *format.Value) error
	name  string
	shape shape
	// text is set when "" is a value of the type rather than the lack of one, and nullable when NULL is.
	text, nullable bool
	// dictionary marks LowCardinality, which matters only when a Native block is encoded.
	dictionary bool
	// rowWise is set when the type, or one within it, is never sent in Native blocks.
	rowWise bool
	// timed is set when the type, or one within it, uses the layout.
	timed bool
	// bounded is set when the type, or one within it, follows the column's Overflow.
	bounded bool
	family  family
	order   order
	// width is the size of a fixed value, and zero its default when that is not all zero bytes.
	width int
	zero  []byte
	// scale is the digits after the point of a decimal or an instant.
	scale int
	// basicZone is an instant's zone, if in a JSON value it is spelled for the server's basic parser.
	basicZone *time.Location
	// names are those of a tuple's elements, if they have any.
	names []string
	// length is the number of elements that each array must have, if any.
	length int
	// floor is the size of the type's zero in a buffer.
	floor int
	kids  []*kind
}

// reading says how one column reads times and numbers. It is too large to copy for each value, so
// the methods that read one take a pointer.
type reading struct {
	Source
	zone *time.Location
	// basic is Table.BasicTimes, and wide is Table.WideTimes.
	basic, wide bool
}

// blank reports whether v stands for no value. The tests whose outcome is easiest to predict come first.
func (k *kind) blank(v *format.Value) bool {
	return v.Kind == format.Null || v.S == "" && (v.Kind == format.Text || v.Kind == format.Bytes) && !k.text && v.Meaning != format.BitField
}

// around completes a type that holds others.
func around(k kind, kids ...*kind) *kind {
	k.kids = kids
	for _, kid := range kids {
		k.rowWise = k.rowWise || kid.rowWise
		k.timed = k.timed || kid.timed
		k.bounded = k.bounded || kid.bounded
	}
	k.measure()
	return &k
}

// measure sets floor.
func (k *kind) measure() {
	switch k.shape {
	case fixedShape:
		k.floor = k.width
	case nullableShape:
		k.floor = 1 + k.kids[0].floor
	case arrayShape:
		k.floor = 4 + k.length*k.kids[0].floor
	case tupleShape:
		k.floor = 0
		for _, kid := range k.kids {
			k.floor += kid.floor
		}
	default:
		k.floor = 5
	}
}
