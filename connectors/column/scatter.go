package column

import (
	"encoding/binary"
	"iter"
	"runtime"
	"slices"
)

// fixed writes runs of values of one width. If dests is not nil, value i is written as row dests[i].
func (o *output) fixed(runs iter.Seq[[]byte], width int, dests []uint32) {
	if dests == nil {
		for run := range runs {
			o.share(run)
		}
		return
	}
	dst := o.sorter.scratch(len(dests) * width)
	for run := range runs {
		scatter(dst, run, width, dests[:len(run)/width])
		dests = dests[len(run)/width:]
	}
	o.share(dst)
}

// scatter copies each value to its destination. Each common width has its own loop, in which a copy is one instruction.
func scatter(dst, src []byte, width int, dests []uint32) {
	switch width {
	case 1:
		for i, dest := range dests {
			dst[dest] = src[i]
		}
	case 2:
		for i, dest := range dests {
			*(*[2]byte)(dst[2*int(dest):]) = [2]byte(src[2*i:])
		}
	case 4:
		for i, dest := range dests {
			*(*[4]byte)(dst[4*int(dest):]) = [4]byte(src[4*i:])
		}
	case 8:
		for i, dest := range dests {
			*(*[8]byte)(dst[8*int(dest):]) = [8]byte(src[8*i:])
		}
	case 16:
		for i, dest := range dests {
			*(*[16]byte)(dst[16*int(dest):]) = [16]byte(src[16*i:])
		}
	default:
		for i, dest := range dests {
			copy(dst[width*int(dest):], src[width*i:width*(i+1)])
		}
	}
}

// stringRef represents an encoded string in a fixed size, so that strings can be reordered like numbers. If its first
// byte is below 16, it is the encoded string itself. Otherwise its last three 32-bit words are the string's start,
// its end, and the index of its range.
type stringRef [16]byte

func (s *stringRef) isInline() bool { return s[0] < byte(len(s)) }

func (s *stringRef) text(data [][]byte) []byte {
	source := data[binary.LittleEndian.Uint32(s[12:])]
	return source[binary.LittleEndian.Uint32(s[4:]):binary.LittleEndian.Uint32(s[8:])]
}

// strings writes length-prefixed values. If dests is not nil, value i is written as row dests[i].
func (o *output) strings(ranges []rowRange, dests []uint32) {
	if dests == nil {
		for _, r := range ranges {
			o.share(r.bytes(r.from, r.to))
		}
		return
	}
	const width = len(stringRef{})
	refs := o.sorter.scratch(len(dests) * width)
	data := make([][]byte, len(ranges))
	for i, r := range ranges {
		from := r.start(r.from)
		for row, to := range r.ends[r.from:r.to] {
			s := (*stringRef)(refs[width*int(dests[row]):])
			if int(to)-from <= width && from+width <= len(r.data) {
				*s = stringRef(r.data[from:])
			} else {
				binary.LittleEndian.PutUint64(s[:], uint64(width)|uint64(from)<<32)
				binary.LittleEndian.PutUint64(s[8:], uint64(to)|uint64(i)<<32)
			}
			from = int(to)
		}
		data[i] = r.data
		dests = dests[r.to-r.from:]
	}
	for group := range slices.Chunk(refs, 64*width) {
		// Reading a few bytes of each string first makes the processor load the whole group from memory in parallel.
		var touched byte
		for at := 0; at < len(group); at += width {
			if s := (*stringRef)(group[at:]); !s.isInline() {
				text := s.text(data)
				touched += text[0] + text[len(text)/2] + text[len(text)-1]
			}
		}
		runtime.KeepAlive(touched)
		for at := 0; at < len(group); at += width {
			o.putRef((*stringRef)(group[at:]), data)
		}
	}
}

// putRef writes the string that s represents.
func (o *output) putRef(s *stringRef, data [][]byte) {
	n := len(o.open)
	room := cap(o.open) - n
	if !s.isInline() {
		if text := s.text(data); len(text) <= room {
			o.open = append(o.open, text...)
		} else {
			o.share(text)
		}
	} else if room >= len(s) {
		*(*stringRef)(o.open[n : n+len(s)]) = *s
		o.open = o.open[:n+1+int(s[0])]
	} else {
		o.share(s[:1+s[0]])
	}
}
