package column

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"
)

const (
	// From its highest bit, a key has a code, which is the next 32 bits of the sorting key, then the tied bit, and then
	// the row. So rows that compare equal keep their order, as they do in the server's own sort.
	codeBits = 32
	// tied marks a row that is equal to the one before it in all bits that have been compared so far.
	tied    = 1 << 31
	rowMask = tied - 1

	radixBits = 11
	// Fewer keys than minRadixKeys are sorted by comparing them.
	minRadixKeys = 256
)

// sorter is the memory for sorting one block: 20 bytes for each row.
type sorter struct {
	words []uint64
	dests []uint32
}

var sorters = sync.Pool{New: func() any { return new(sorter) }}

// sort sets each row's destination, and reports whether any row moves. It sorts by 32 bits of the key at a time, for as
// long as some rows are tied, and skips the bits that all rows share.
func (s *sorter) sort(key []keyWord, rows int) (moves bool) {
	s.words = slices.Grow(s.words[:0], 2*rows)[:2*rows]
	s.dests = slices.Grow(s.dests[:0], rows)[:rows]
	keys, spare := s.words[:rows], s.words[rows:]
	codes := s.dests // This memory is free until the destinations are known.
	for row := range keys {
		keys[row] = tied | uint64(row)
	}
	p := packer{key: key}
	for ties := true; ties && len(p.key) > 0; {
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
	for dest, key := range keys {
		row := int(key & rowMask)
		s.dests[row] = uint32(dest)
		moves = moves || row != dest
	}
	return moves
}

// scratch returns n bytes of the memory that sort used for its keys. They are valid until the next call.
func (s *sorter) scratch(n int) []byte {
	s.words = slices.Grow(s.words[:0], n/8+1)
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s.words))), n)
}

// packer reads a sorting key as a run of bits.
type packer struct {
	key []keyWord
	// used counts the bits of the first word that have been read.
	used int
}

// pack gives each row the next bits of its key, and returns how many those are.
func (p *packer) pack(codes []uint32, spare []uint64) (width int) {
	clear(codes)
	for width < codeBits && len(p.key) > 0 {
		p.key[0](spare)
		lowest, highest := spare[0], spare[0]
		for _, n := range spare {
			lowest, highest = min(lowest, n), max(highest, n)
		}
		left := bits.Len64(highest-lowest) - p.used
		take := min(left, codeBits-width)
		// The "& 63" lets the compiler omit a check for oversized shifts.
		up := uint(take) & 63
		down := uint(left-take) & 63
		mask := uint64(1)<<take - 1
		for row, n := range spare[:len(codes)] {
			codes[row] = uint32(uint64(codes[row])<<up | (n-lowest)>>down&mask)
		}
		width += take
		p.used += take
		if take == left {
			p.key = p.key[1:]
			p.used = 0
		}
	}
	return width
}

// sortRun sorts a run of tied rows by their codes, and reports whether some are still tied.
func sortRun(keys, spare []uint64, codes []uint32, width int) (ties bool) {
	for i, key := range keys {
		keys[i] = uint64(codes[key&rowMask])<<codeBits | key&rowMask
	}
	sorted := keys
	if len(keys) < minRadixKeys {
		slices.Sort(keys)
	} else {
		for shift := codeBits; shift < codeBits+width; shift += radixBits {
			radixPass(spare, sorted, uint(shift))
			sorted, spare = spare, sorted
		}
	}
	before := ^sorted[0]
	for i, key := range sorted {
		if (key^before)>>codeBits == 0 {
			key |= tied
			ties = true
		}
		keys[i] = key
		before = key
	}
	return ties
}

// radixPass is one pass of a radix sort.
func radixPass(dst, keys []uint64, shift uint) {
	var next [1 << radixBits]uint32
	for _, key := range keys {
		next[key>>(shift&63)%uint64(len(next))]++
	}
	var start uint32
	for digit, n := range &next {
		next[digit] = start
		start += n
	}
	for _, key := range keys {
		at := &next[key>>(shift&63)%uint64(len(next))]
		dst[*at] = key
		*at++
	}
}
