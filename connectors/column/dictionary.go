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

// maxDistinct bounds the values that a dictionary can find again, since each takes up to eight slots.
// Any others are listed as often as they come, and the server merges them.
const maxDistinct = 1<<15 - 1

// dictionary is the distinct values of some pieces, and an index into them for each row.
type dictionary struct {
	*distinct
	indexes  []byte
	widthLog int
}

// newDictionary gives up, and returns nil, once it has met more than so many values.
func newDictionary(k *kind, pieces []piece, most int) *dictionary {
	rows := countRows(pieces)
	d := &dictionary{distinct: newDistinct(), indexes: make([]byte, 4*rows), widthLog: 2}
	if k.shape == nullableShape { // index 0 is NULL, whatever value stands there
		null := new(buffer).init(k.kids[0], nil)
		null.pad(1)
		d.data, d.ends = null.data, append(d.ends, uint32(len(null.data)))
	}
	indexes, rest := d.indexes, d.indexes
	for _, p := range pieces {
		if d.index(p, rest); d.len() > most {
			return nil
		}
		rest = rest[4*(p.to-p.from):]
	}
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
	d.indexes, d.slots = indexes[:rows<<d.widthLog], nil
	return d
}

// dictionary writes a LowCardinality column.
func (o *output) dictionary(d *dictionary, places []uint32) {
	if len(d.indexes) == 0 {
		return
	}
	const ownKeys = 1<<9 | 1<<10 // the block brings all its keys, and replaces those before
	o.word(ownKeys | uint64(d.widthLog))
	o.word(uint64(d.len()))
	o.share(d.data)
	o.word(uint64(len(d.indexes) >> d.widthLog))
	o.fixed(slices.Values([][]byte{d.indexes}), 1<<d.widthLog, places)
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

// slot is empty while its size is zero, which no encoded value's is.
type slot struct {
	head, tail  uint64
	size, index uint32
}

func newDistinct() *distinct {
	return &distinct{ends: []uint32{0}, slots: make([]slot, 16), seed: maphash.MakeSeed(), salt: [2]uint64{rand.Uint64(), rand.Uint64()}}
}

func (d *distinct) len() int { return len(d.ends) - 1 }

// index writes the 32-bit index of each row of the piece into dst, which is zeroed.
func (d *distinct) index(p piece, dst []byte) {
	values, nulls := p.buffer, []byte(nil)
	if p.kind.shape == nullableShape {
		values, nulls = p.kids[0], p.data
	}
	data, width := format.View(values.data), values.kind.width
	end := p.from * width
	if width == 0 {
		end = values.start(p.from)
	}
	for row := p.from; row < p.to; row++ {
		start := end
		if end += width; width == 0 {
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
		at := d.home(key)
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
		binary.LittleEndian.PutUint32(dst[4*(row-p.from):], key.index)
	}
}

func (d *distinct) home(key slot) int {
	high, low := bits.Mul64(key.head^d.salt[0], key.tail^d.salt[1])
	return int((high^low)*0x9e3779b97f4a7c15>>32) & (len(d.slots) - 1)
}

func (d *distinct) add(at int, key slot, value string) uint32 {
	key.index = uint32(d.len())
	d.data = append(d.data, value...)
	d.ends = append(d.ends, uint32(len(d.data)))
	if d.len() > maxDistinct {
		return key.index
	}
	d.slots[at] = key
	// A collision costs a mispredicted branch on every row that meets it, so small tables stay sparse.
	if n := len(d.ends); 2*n > len(d.slots) || 16*n > len(d.slots) && len(d.slots) < 4096 {
		old := d.slots
		d.slots = make([]slot, 4*len(old))
		for _, s := range old {
			if s.size == 0 {
				continue
			}
			at := d.home(s)
			for d.slots[at].size != 0 {
				at = (at + 1) & (len(d.slots) - 1)
			}
			d.slots[at] = s
		}
	}
	return key.index
}
