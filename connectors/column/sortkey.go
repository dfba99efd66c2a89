package column

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// sortOrder says how the server compares the values of a type in a sorting key.
type sortOrder uint8

const (
	// unordered types are left for the server to sort. They are the composite types, and floats, whose equal values can
	// differ in their bits.
	unordered sortOrder = iota
	// unsignedOrder and signedOrder compare a value as one little-endian number. That holds even for a UUID.
	unsignedOrder
	signedOrder
	byteOrder
)

func numberOrder(signed bool) sortOrder {
	if signed {
		return signedOrder
	}
	return unsignedOrder
}

// keyWord is 64 bits of a sorting key. It fills dst with those bits of each row, as numbers that compare like the
// values.
type keyWord func(dst []uint64)

// keyWords returns a column's part of a sorting key, the most significant first, or nil if it is
// better left to the server.
func (b *block) keyWords(c *blockColumn) (words []keyWord) {
	typ := c.typ
	switch typ.order {
	case unsignedOrder, signedOrder:
		for at := max(typ.width-8, 0); at >= 0; at -= 8 {
			var sign uint64
			if typ.order == signedOrder && words == nil {
				sign = 1 << (8*min(typ.width, 8) - 1)
			}
			words = append(words, func(dst []uint64) {
				for _, r := range c.ranges {
					loadNumbers(dst[:r.to-r.from], r.bytes(r.from, r.to)[at:], typ.width, sign)
					dst = dst[r.to-r.from:]
				}
			})
		}
	case byteOrder:
		// Ranking many different values would take longer than the server's sort.
		limit := min(b.rows/8, maxDistinct)
		d := b.dictionaries[typ]
		if d == nil {
			d = newDictionary(typ, c.ranges, limit)
		}
		if d != nil && d.len() <= limit {
			ranks := d.ranks(typ)
			words = append(words, func(dst []uint64) {
				loadNumbers(dst, d.indexes, 1<<d.widthLog, 0)
				for i, index := range dst {
					dst[i] = uint64(ranks[index])
				}
			})
		}
	case unordered:
	}
	return words
}

// loadNumbers reads up to eight bytes from the start of each value, and flips their sign bit.
func loadNumbers(dst []uint64, data []byte, width int, sign uint64) {
	mask := uint64(1)<<(8*width) - 1
	for i := range dst {
		var n uint64
		if at := i * width; at+8 <= len(data) {
			n = binary.LittleEndian.Uint64(data[at : at+8])
		} else {
			var padded [8]byte
			copy(padded[:], data[at:])
			n = binary.LittleEndian.Uint64(padded[:])
		}
		dst[i] = n&mask ^ sign
	}
}

// ranks returns the rank of each distinct value, when they are sorted by their bytes.
func (d *dictionary) ranks(typ *colType) []uint32 {
	type entry struct {
		text  []byte
		index int
	}
	entries := make([]entry, d.len())
	for i := range entries {
		text := d.data[d.ends[i]:d.ends[i+1]]
		if typ.shape == stringShape {
			_, n := binary.Uvarint(text)
			text = text[n:]
		}
		entries[i] = entry{text, i}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.text, b.text) })
	ranks := make([]uint32, len(entries))
	for rank, e := range entries {
		ranks[e.index] = uint32(rank)
	}
	return ranks
}
