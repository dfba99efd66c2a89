package column

import (
	"time"

	"millrace/connectors/format"
)

// shape says how a type's values are arranged in a buffer and on the wire.
type shape uint8

const (
	fixedShape    shape = iota // data holds values of one width
	stringShape                // data holds each value after its length; ends say where each stops
	jsonShape                  // like stringShape; the server parses the text
	dynamicShape               // like stringShape, but each value follows its type instead of its length
	nullableShape              // data holds a flag for each row; the one child has a value for each too
	arrayShape                 // ends say where each row's elements stop in the one child
	tupleShape                 // each child has a value for each row
	variantShape               // data says which child has the row's value, and ends where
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

// colType is a compiled ClickHouse type. It never changes, so all buffers of a column share it.
type colType struct {
	// put checks and appends a value that is not empty. It is the only place where values of the type are checked.
	// After an error other than errAsNull, the buffer must be truncated.
	put   func(*buffer, *format.Value) error
	name  string
	shape shape
	// allowsEmpty is set if "" is a value of the type, rather than the lack of one. nullable is set if NULL is a value.
	allowsEmpty, nullable bool
	// lowCardinality matters only when a Native block is encoded.
	lowCardinality bool
	// rowWise is set when the type, or one within it, is never sent in Native blocks.
	rowWise bool
	// usesLayout is set if the type, or one within it, holds times that the column's Layout applies to.
	usesLayout bool
	// usesOverflow is set when the type, or one within it, follows the column's Overflow.
	usesOverflow bool
	family       family
	order        sortOrder
	// width is the size of a fixed value, and zero its default when that is not all zero bytes.
	width int
	zero  []byte
	// scale is the digits after the point of a decimal or an instant.
	scale int
	// basicZone is an instant's time zone, if the server reads times in JSON with date_time_input_format=basic.
	basicZone *time.Location
	// names holds the names of a tuple's elements, if they have any.
	names []string
	// length is the number of elements that each array must have, if any.
	length int
	// zeroSize is the size of the type's zero in a buffer, which is also the least that any value takes.
	zeroSize int
	children []*colType
}

// typeOptions says how one column reads times and numbers. It is too large to copy for each value, so the methods
// that are called for each value have a pointer receiver.
type typeOptions struct {
	Source
	zone *time.Location
	// These are Table.BasicTimes and Table.WideTimes.
	basicTimes, wideTimes bool
}

// isEmpty reports whether v stands for no value. The conditions that the processor predicts best come first.
func (typ *colType) isEmpty(v *format.Value) bool {
	return v.Kind == format.Null ||
		v.S == "" && (v.Kind == format.Text || v.Kind == format.Bytes) && !typ.allowsEmpty && v.Meaning != format.BitField
}

// compositeType completes a composite type, which inherits some flags from the types within it.
func compositeType(typ colType, children ...*colType) *colType {
	typ.children = children
	for _, child := range children {
		typ.rowWise = typ.rowWise || child.rowWise
		typ.usesLayout = typ.usesLayout || child.usesLayout
		typ.usesOverflow = typ.usesOverflow || child.usesOverflow
	}
	typ.setZeroSize()
	return &typ
}

// setZeroSize must be called after the children are set.
func (typ *colType) setZeroSize() {
	switch typ.shape {
	case fixedShape:
		typ.zeroSize = typ.width
	case nullableShape:
		typ.zeroSize = 1 + typ.children[0].zeroSize
	case arrayShape:
		typ.zeroSize = 4 + typ.length*typ.children[0].zeroSize
	case tupleShape:
		typ.zeroSize = 0
		for _, child := range typ.children {
			typ.zeroSize += child.zeroSize
		}
	default:
		typ.zeroSize = 1 + 4 // a byte of data, and an entry of ends
	}
}
