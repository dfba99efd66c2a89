package column

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"millrace/connectors/format"
)

// maxDistinct bounds the values in a dictionary's hash table, since each takes up to eight slots. Further values are
// added to the dictionary each time that they occur, and the server merges the duplicates.
const maxDistinct = 1<<15 - 1

// dictionary is the LowCardinality encoding of a column: its distinct values, and for each row an index into them.
type dictionary struct {
	*distinct
	// indexes has 1<<widthLog bytes for each row.
	indexes  []byte
	widthLog int
}

// newDictionary returns nil as soon as it finds more than limit distinct values.
func newDictionary(typ *colType, ranges []rowRange, limit int) *dictionary {
	rows := countRows(ranges)
	d := &dictionary{distinct: newDistinct(), indexes: make([]byte, 4*rows), widthLog: 2}
	if typ.shape == nullableShape { // Index 0 means NULL, so it gets a placeholder value.
		null := new(buffer).init(typ.children[0], nil)
		null.appendZeros(1)
		d.data = null.data
		d.ends = append(d.ends, uint32(len(null.data)))
	}
	indexes, rest := d.indexes, d.indexes
	for _, r := range ranges {
		d.index(r, rest)
		if d.len() > limit {
			return nil
		}
		rest = rest[4*(r.to-r.from):]
	}
	// Narrow the indexes in place, if they fit into fewer bytes.
	if d.len() <= math.MaxUint8 {
		for i := range rows {
			indexes[i] = indexes[4*i]
		}
		d.widthLog = 0
	} else if d.len() <= math.MaxUint16 {
		for i := range rows {
			indexes[2*i], indexes[2*i+1] = indexes[4*i], indexes[4*i+1]
		}
		d.widthLog = 1
	}
	d.indexes = indexes[:rows<<d.widthLog]
	d.slots = nil
	return d
}

// dictionary writes a LowCardinality column.
func (o *output) dictionary(d *dictionary, dests []uint32) {
	if len(d.indexes) == 0 {
		return
	}
	const ownKeys = 1<<9 | 1<<10 // The block has all of its keys, and they replace any earlier ones.
	o.putUint64(ownKeys | uint64(d.widthLog))
	o.putUint64(uint64(d.len()))
	o.share(d.data)
	o.putUint64(uint64(len(d.indexes) >> d.widthLog))
	o.fixed(slices.Values([][]byte{d.indexes}), 1<<d.widthLog, dests)
}

// distinct numbers values in the order in which they first appear. It is several times as fast as a
// map, because values of up to 16 bytes are hashed and compared as two words.
type distinct struct {
	data []byte
	// ends starts with a zero, so value i lies from ends[i] to ends[i+1].
	ends  []uint32
	slots []slot
	seed  maphash.Seed
	salt  [2]uint64
}

// slot is an entry of the hash table. It is empty if its size is zero, since no encoded value has that size.
// head and tail are the value itself if it has up to 16 bytes. For a longer value, head is its hash.
type slot struct {
	head, tail  uint64
	size, index uint32
}

func newDistinct() *distinct {
	return &distinct{
		ends: []uint32{0}, slots: make([]slot, 16), seed: maphash.MakeSeed(), salt: [2]uint64{rand.Uint64(), rand.Uint64()},
	}
}

func (d *distinct) len() int { return len(d.ends) - 1 }

// index writes the 32-bit index of each row of the range into dst, which must be zeroed.
func (d *distinct) index(r rowRange, dst []byte) {
	values := r.buffer
	var nulls []byte
	if r.typ.shape == nullableShape {
		values = r.children[0]
		nulls = r.data
	}
	data := format.View(values.data)
	width := values.typ.width // 0 for strings
	end := r.from * width
	if width == 0 {
		end = values.start(r.from)
	}
	for row := r.from; row < r.to; row++ {
		start := end
		end += width
		if width == 0 {
			end = int(values.ends[row])
		}
		if nulls != nil && nulls[row] != 0 {
			continue
		}
		key := slot{size: uint32(end - start)}
		switch {
		case key.size > 16:
			key.head = maphash.String(d.seed, data[start:end])
		case start+16 <= len(data):
			key.head = format.Word(data, start) & (1<<(8*key.size) - 1)
			key.tail = format.Word(data, start+8) & (1<<(8*max(key.size, 8)-64) - 1)
		default:
			var padded [16]byte
			copy(padded[:], data[start:end])
			key.head, key.tail = binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])
		}
		at := d.firstSlot(key)
		for {
			s := &d.slots[at]
			if s.head == key.head && s.tail == key.tail && s.size == key.size &&
				(key.size <= 16 || string(d.data[d.ends[s.index]:d.ends[s.index+1]]) == data[start:end]) {
				key.index = s.index
				break
			}
			if s.size == 0 {
				key.index = d.add(at, key, data[start:end])
				break
			}
			at = (at + 1) & (len(d.slots) - 1)
		}
		binary.LittleEndian.PutUint32(dst[4*(row-r.from):], key.index)
	}
}

// firstSlot returns the slot at which the search for a key begins.
func (d *distinct) firstSlot(key slot) int {
	high, low := bits.Mul64(key.head^d.salt[0], key.tail^d.salt[1])
	return int((high^low)*0x9e3779b97f4a7c15>>32) & (len(d.slots) - 1)
}

// add appends a new value, enters it into the empty slot at, and returns its index.
func (d *distinct) add(at int, key slot, value string) uint32 {
	key.index = uint32(d.len())
	d.data = append(d.data, value...)
	d.ends = append(d.ends, uint32(len(d.data)))
	if d.len() > maxDistinct {
		return key.index
	}
	d.slots[at] = key
	// A collision costs a mispredicted branch for each row with that value, so small tables are kept sparse.
	if n := len(d.ends); 2*n > len(d.slots) || (16*n > len(d.slots) && len(d.slots) < 4096) {
		old := d.slots
		d.slots = make([]slot, 4*len(old))
		for _, s := range old {
			if s.size == 0 {
				continue
			}
			at := d.firstSlot(s)
			for d.slots[at].size != 0 {
				at = (at + 1) & (len(d.slots) - 1)
			}
			d.slots[at] = s
		}
	}
	return key.index
}
