package format

import (
	"math"
	"unsafe"
)

// Kind says which fields of a Value hold it.
type Kind uint8

// The kinds of value. A number that was written as text keeps that text in S.
const (
	Null    Kind = iota
	Bool         // N is 0 or 1
	Int          // N
	Uint         // uint64(N), above the range of Int
	Decimal      // N / 10^Scale, with Scale at most MaxScale
	Number       // S, for a number that is none of the above; Scale is its schema's, if it has one
	Float32      // the bits of a float64 in N
	Float64      // the bits of a float64 in N
	Text         // S
	Bytes        // S, which is never text, but may be the binary form of a UUID or an address
	Symbol       // a member of an enum: its name in S and its number in N
	Instant      // N seconds and Nanos since the epoch; as a number it counts in the Unit in Scale
	Local        // like Instant, but the reading of a clock in the column's zone
	Clock        // like Instant, but a time of day or a duration
	Date         // N days since the epoch
	Array        // N values follow, at any depth; S is its JSON text, if it came as JSON
	Object       // like Array, and each child has a Name
)

// Meaning is what a schema says of a value beyond its Kind.
type Meaning uint8

// The meanings.
const (
	// BitField is Bytes that hold a number, the lowest byte first.
	BitField Meaning = iota + 1
	// Year is an Int that counts neither days nor seconds.
	Year
	// Wrapped is the field "value" of a Protobuf wrapper, in place of the wrapper.
	Wrapped
	// OfDay is a Clock that stands for Protobuf's TimeOfDay.
	OfDay
	// Entries is an Object whose names are the keys of a Protobuf map.
	Entries
	// Sparse is an Object that lacks a field of its Protobuf message, because that is unset.
	Sparse
	// Oneof is an Object whose one field is the member of a Protobuf oneof that is set.
	Oneof
	// Declared is a Null that is not a real field. It says that the Protobuf schema declares the name that
	// follows DeclaredPrefix. If N is 1, that is the name of a oneof, and S names the member that is set.
	// Otherwise it is a field that is unset, and S lists the fields of its type, with spaces between them.
	Declared
)

// DeclaredPrefix keeps the name of a Declared value apart from the names of fields.
const DeclaredPrefix = "#"

// MaxScale is the greatest Scale of a Decimal.
const MaxScale = 18

// Unit is a unit of time, as the number of digits after the second.
type Unit uint8

// The units of time.
const (
	Seconds Unit = 0
	Millis  Unit = 3
	Micros  Unit = 6
	Nanos   Unit = 9
)

// Value is one node of a row. The children of an Array or Object follow it in their Builder, so
// those kinds are made only by Builder.Open and passed only by pointer. Name and S may alias the
// message: clone what must outlive the row.
type Value struct {
	Kind  Kind
	Scale uint8
	// Synthetic marks a field that is not in the message, but was added by an envelope or a decoder. It feeds
	// a column of its name, and does not count as an unknown field when there is no such column.
	Synthetic bool
	Meaning   Meaning
	Nanos     uint32
	N         int64
	S         string
	Name      string
}

// View returns b as a string without copying it, for a name or text that lives as long as the row.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Pow10 returns 10^n, for n up to MaxScale.
func Pow10(n uint8) int64 { return powers[n] }

var powers = [MaxScale + 1]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// OfBool returns a Bool.
func OfBool(b bool) Value {
	if b {
		return Value{Kind: Bool, N: 1}
	}
	return Value{Kind: Bool}
}

// OfInt returns an Int.
func OfInt(n int64) Value { return Value{Kind: Int, N: n} }

// OfUint returns an Int, or a Uint when n needs one.
func OfUint(n uint64) Value {
	if n > math.MaxInt64 {
		return Value{Kind: Uint, N: int64(n)}
	}
	return OfInt(int64(n))
}

// OfFloat32 returns a Float32.
func OfFloat32(f float32) Value { return Value{Kind: Float32, N: int64(math.Float64bits(float64(f)))} }

// OfFloat64 returns a Float64.
func OfFloat64(f float64) Value { return Value{Kind: Float64, N: int64(math.Float64bits(f))} }

// OfText returns Text, which a column of any type reads by its spelling.
func OfText(b []byte) Value { return Value{Kind: Text, S: View(b)} }

// OfBytes returns Bytes.
func OfBytes(b []byte) Value { return Value{Kind: Bytes, S: View(b)} }

// OfSymbol returns a Symbol.
func OfSymbol(name string, number int64) Value { return Value{Kind: Symbol, S: name, N: number} }

// OfDate returns a Date.
func OfDate(days int64) Value { return Value{Kind: Date, N: days} }

// OfTime returns an Instant, Local or Clock of n units.
func OfTime(kind Kind, n int64, unit Unit) Value {
	seconds, nanos := unit.Split(n)
	return Value{Kind: kind, Scale: uint8(unit), N: seconds, Nanos: nanos}
}

// Split returns n units as the second in which they end, and the nanoseconds since then.
func (u Unit) Split(n int64) (seconds int64, nanos uint32) {
	per := powers[u]
	seconds, rest := n/per, n%per
	if rest < 0 {
		seconds, rest = seconds-1, rest+per
	}
	return seconds, uint32(rest * powers[Nanos-u])
}

// Float returns the value of a Float32 or Float64.
func (v *Value) Float() float64 { return math.Float64frombits(uint64(v.N)) }
