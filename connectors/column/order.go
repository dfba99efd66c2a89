package column

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// order says how the server compares the values of a type in a sorting key.
type order uint8

const (
	// unordered types are not sorted here: floats, whose equal values differ in their bits, and
	// all that hold others.
	unordered order = iota
	// unsignedOrder and signedOrder take a value as one little-endian number, even a UUID.
	unsignedOrder
	signedOrder
	byteOrder
)

func numberOrder(signed bool) order {
	if signed {
		return signedOrder
	}
	return unsignedOrder
}

// A word is 64 bits of a sorting key. It gives each row's, as numbers that compare like the values.
type word func(dst []uint64)

// words returns a column's part of a sorting key, the most significant first, or nil if it is
// better left to the server.
func (b *block) words(c *laid) (words []word) {
	k := c.kind
	switch k.order {
	case unsignedOrder, signedOrder:
		for at := max(k.width-8, 0); at >= 0; at -= 8 {
			var sign uint64
			if k.order == signedOrder && words == nil {
				sign = 1 << (8*min(k.width, 8) - 1)
			}
			words = append(words, func(dst []uint64) {
				for _, p := range c.pieces {
					loadNumbers(dst[:p.to-p.from], p.bytes(p.from, p.to)[at:], k.width, sign)
					dst = dst[p.to-p.from:]
				}
			})
		}
	case byteOrder:
		// Ranking many different values would take longer than the server's sort.
		d, most := b.dictionaries[k], min(b.rows/8, maxDistinct)
		if d == nil {
			d = newDictionary(k, c.pieces, most)
		}
		if d != nil && d.len() <= most {
			ranks := d.ranks(k)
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

// ranks gives each value its place among the others, by their bytes.
func (d *dictionary) ranks(k *kind) []uint32 {
	type entry struct {
		text  []byte
		index int
	}
	entries := make([]entry, d.len())
	for i := range entries {
		text := d.data[d.ends[i]:d.ends[i+1]]
		if k.shape == stringShape {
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
