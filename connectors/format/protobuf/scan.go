package protobuf

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// maxKeptEntries is the most occurrences, or slots, that a reader holds on to between messages.
const maxKeptEntries = 1 << 16

// reader decodes each message in two steps, because the wire may give fields in any order, split a
// list or a message, and repeat a field: scan sorts it into slots, and the add methods turn those into values.
type reader struct {
	data []byte
	out  *format.Builder
	// slots and occurrences are stacks, with a part for each message that is open.
	slots       []slot
	occurrences []occurrence
	depth       int
	// unknown is the number of the row's first field that the schema lacks, or 0.
	unknown uint64
	// declaring is set within the first element of a list. Its unset fields are declared, so that a
	// column for one of them gets as many elements as the list has.
	declaring bool
}

// slot is what the wire has for one field. In a oneof's slot, first is the member's slot plus one.
type slot struct {
	// bits is the last value: a number, or a span of the data.
	bits uint64
	// first is 0 for a field that is not on the wire. For a list or a message, first and last are occurrences.
	first, last int32
}

// occurrence is one appearance of a list or a message on the wire. Occurrence 0 is unused, and ends each chain.
type occurrence struct {
	bits   uint64
	next   int32
	packed bool
}

// span packs a range of the data into one number, and bounds unpacks it.
func span(from, to int) uint64 { return uint64(from)<<32 | uint64(to) }

func bounds(span uint64) (from, to int) { return int(span >> 32), int(uint32(span)) }

func (r *reader) bytes(span uint64) []byte {
	from, to := bounds(span)
	return r.data[from:to]
}

func malformed(text string, args ...any) error {
	return format.Mismatchf("malformed Protobuf: "+text, args...)
}

// open pushes the slots of a message, and returns where they start.
func (r *reader) open(m *message) int {
	base := len(r.slots)
	r.slots = slices.Grow(r.slots, m.slots)[:base+m.slots]
	clear(r.slots[base:])
	return base
}

// scan sorts a span of the data into the slots from base on.
func (r *reader) scan(m *message, base int, within uint64) error {
	at, end := bounds(within)
	data, slots := r.data[:end], r.slots[base:]
	for at < end {
		tag := uint64(data[at])
		at++
		if tag >= 0x80 {
			tag, at = varint(data, at-1)
		}
		number, wire := tag>>3, protowire.Type(tag&7)
		if at < 0 || number == 0 || number > uint64(protowire.MaxValidNumber) {
			return malformed("%s has a field without a valid number", m.name)
		}
		var bits uint64
		if bits, at = wireValue(data, at, number, wire); at < 0 {
			return malformed("field %d of %s is cut off or damaged", number, m.name)
		}
		var f *field
		if number < uint64(len(m.dense)) {
			f = m.dense[number]
		} else {
			f = m.sparse[number]
		}
		switch {
		case f == nil:
			if r.depth == 1 && r.unknown == 0 {
				r.unknown = number
			}
			continue
		case wire != f.wire && (wire != protowire.BytesType || !f.repeated || f.message != nil):
			return malformed("field %q of %s is not a %s on the wire, so it was written with another schema",
				f.name, m.name, f.kind)
		case f.oneof != 0:
			// The last member on the wire wins.
			if chosen := int(slots[f.oneof].first) - 1; chosen >= 0 && chosen != f.slot {
				slots[chosen] = slot{}
			}
			slots[f.oneof].first = int32(f.slot + 1)
		}
		if !f.repeated && f.message == nil {
			slots[f.slot] = slot{bits: bits, first: 1}
		} else if err := r.chain(&slots[f.slot], occurrence{bits: bits, packed: wire != f.wire}); err != nil {
			return err
		}
	}
	return nil
}

// chain appends an occurrence to a slot's list of occurrences.
func (r *reader) chain(s *slot, p occurrence) error {
	n := int32(len(r.occurrences))
	if n > format.MaxValues {
		return fault.Badf("the row has more than %d values; send smaller rows", format.MaxValues)
	}
	r.occurrences = append(r.occurrences, p)
	if s.first == 0 {
		s.first = n
	} else {
		r.occurrences[s.last].next = n
	}
	s.last = n
	return nil
}

// varint returns a number and the index after it, which is negative if there is none.
func varint(data []byte, at int) (uint64, int) {
	n, size := protowire.ConsumeVarint(data[at:])
	if size < 0 {
		return 0, -1
	}
	return n, at + size
}

// wireValue is like varint for a value of any wire type. Of bytes and groups it returns the span.
func wireValue(data []byte, at int, number uint64, wire protowire.Type) (uint64, int) {
	switch left := len(data) - at; {
	case left == 0:
	case wire == protowire.VarintType:
		return varint(data, at)
	case wire == protowire.BytesType:
		size, from := uint64(data[at]), at+1
		if size >= 0x80 {
			size, from = varint(data, at)
		}
		if from >= 0 && size <= uint64(len(data)-from) {
			return span(from, from+int(size)), from + int(size)
		}
	case wire == protowire.Fixed32Type && left >= 4:
		return uint64(binary.LittleEndian.Uint32(data[at:])), at + 4
	case wire == protowire.Fixed64Type && left >= 8:
		return binary.LittleEndian.Uint64(data[at:]), at + 8
	case wire == protowire.StartGroupType:
		if body, size := protowire.ConsumeGroup(protowire.Number(number), data[at:]); size >= 0 {
			return span(at, at+len(body)), at + size
		}
	}
	return 0, -1
}
