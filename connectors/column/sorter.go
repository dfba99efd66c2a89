package column

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"
)

const (
	// A key has 32 bits of the sorting key, then the tied bit, then the row. So rows that compare
	// equal keep their order, as they do in the server's own sort.
	codeBits = 32
	// tied marks a row that nothing has yet told from the one before it.
	tied    = 1 << 31
	rowMask = tied - 1

	radixBits = 11
	// Fewer keys than leastRadix are sorted by comparing them.
	leastRadix = 256
)

// sorter is the memory for sorting one block: 20 bytes for each row.
type sorter struct {
	words  []uint64
	places []uint32
}

var sorters = sync.Pool{New: func() any { return new(sorter) }}

// sort sets each row's place, and reports whether any row moves. It takes 32 bits of the key at a
// time, leaving out those that all rows share, for as long as some rows are tied.
func (s *sorter) sort(key []word, rows int) (moves bool) {
	s.words, s.places = slices.Grow(s.words[:0], 2*rows)[:2*rows], slices.Grow(s.places[:0], rows)[:rows]
	keys, spare, codes := s.words[:rows], s.words[rows:], s.places
	for row := range keys {
		keys[row] = tied | uint64(row)
	}
	for p, ties := (packer{key: key}), true; ties && len(p.key) > 0; {
		width := p.pack(codes, spare)
		ties = false
		for from, to := 0, 1; from < rows; from, to = to, to+1 {
			for to < rows && keys[to]&tied != 0 {
				to++
			}
			if to-from > 1 && sortRun(keys[from:to], spare[from:to], codes, width) {
				ties = true
			}
		}
	}
	for place, key := range keys {
		row := int(key & rowMask)
		s.places[row], moves = uint32(place), moves || row != place
	}
	return moves
}

// scratch returns n bytes, which are free once the rows have their places.
func (s *sorter) scratch(n int) []byte {
	s.words = slices.Grow(s.words[:0], n/8+1)
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s.words))), n)
}

// packer reads a sorting key as a run of bits.
type packer struct {
	key []word
	// used counts the bits of the first word that have been read.
	used int
}

// pack gives each row the next bits of its key, and returns how many those are.
func (p *packer) pack(codes []uint32, spare []uint64) (width int) {
	clear(codes)
	for width < codeBits && len(p.key) > 0 {
		p.key[0](spare)
		least, most := spare[0], spare[0]
		for _, n := range spare {
			least, most = min(least, n), max(most, n)
		}
		left := bits.Len64(most-least) - p.used
		take := min(left, codeBits-width)
		up, down, mask := uint(take)&63, uint(left-take)&63, uint64(1)<<take-1
		for row, n := range spare[:len(codes)] {
			codes[row] = uint32(uint64(codes[row])<<up | (n-least)>>down&mask)
		}
		if width, p.used = width+take, p.used+take; take == left {
			p.key, p.used = p.key[1:], 0
		}
	}
	return width
}

// sortRun orders rows that are tied by their codes, and reports whether some still are.
func sortRun(keys, spare []uint64, codes []uint32, width int) (ties bool) {
	for i, key := range keys {
		keys[i] = uint64(codes[key&rowMask])<<codeBits | key&rowMask
	}
	sorted := keys
	if len(keys) < leastRadix {
		slices.Sort(keys)
	} else {
		for shift := codeBits; shift < codeBits+width; shift += radixBits {
			spread(spare, sorted, uint(shift))
			sorted, spare = spare, sorted
		}
	}
	before := ^sorted[0]
	for i, key := range sorted {
		if (key^before)>>codeBits == 0 {
			key, ties = key|tied, true
		}
		keys[i], before = key, key
	}
	return ties
}

// spread is one pass of a radix sort.
func spread(dst, keys []uint64, shift uint) {
	var next [1 << radixBits]uint32
	for _, key := range keys {
		next[key>>(shift&63)%uint64(len(next))]++
	}
	var start uint32
	for digit, n := range &next {
		next[digit], start = start, start+n
	}
	for _, key := range keys {
		at := &next[key>>(shift&63)%uint64(len(next))]
		dst[*at] = key
		*at++
	}
}
