package column

import (
	"encoding/binary"
	"iter"
	"runtime"
	"slices"
)

// fixed writes runs of values of one width: at their places, if they have any.
func (o *output) fixed(runs iter.Seq[[]byte], width int, places []uint32) {
	if places == nil {
		for run := range runs {
			o.share(run)
		}
		return
	}
	dst := o.sorter.scratch(len(places) * width)
	for run := range runs {
		scatter(dst, run, width, places[:len(run)/width])
		places = places[len(run)/width:]
	}
	o.share(dst)
}

// scatter has a loop for each usual width, in which the copy is one instruction.
func scatter(dst, src []byte, width int, places []uint32) {
	switch width {
	case 1:
		for i, place := range places {
			dst[place] = src[i]
		}
	case 2:
		for i, place := range places {
			*(*[2]byte)(dst[2*int(place):]) = [2]byte(src[2*i:])
		}
	case 4:
		for i, place := range places {
			*(*[4]byte)(dst[4*int(place):]) = [4]byte(src[4*i:])
		}
	case 8:
		for i, place := range places {
			*(*[8]byte)(dst[8*int(place):]) = [8]byte(src[8*i:])
		}
	case 16:
		for i, place := range places {
			*(*[16]byte)(dst[16*int(place):]) = [16]byte(src[16*i:])
		}
	default:
		for i, place := range places {
			copy(dst[width*int(place):], src[width*i:width*(i+1)])
		}
	}
}

// A stub stands for a string at its place. It is the string itself, if its first byte gives a length
// that fits. Otherwise it says where the string lies: from where, up to where, and in which piece.
type stub [16]byte

func (s *stub) whole() bool { return s[0] < byte(len(s)) }

func (s *stub) text(data [][]byte) []byte {
	return data[binary.LittleEndian.Uint32(s[12:])][binary.LittleEndian.Uint32(s[4:]):binary.LittleEndian.Uint32(s[8:])]
}

// strings writes values that follow their lengths: at their places, if they have any.
func (o *output) strings(pieces []piece, places []uint32) {
	if places == nil {
		for _, p := range pieces {
			o.share(p.bytes(p.from, p.to))
		}
		return
	}
	const width = len(stub{})
	stubs, data := o.sorter.scratch(len(places)*width), make([][]byte, len(pieces))
	for i, p := range pieces {
		from := p.start(p.from)
		for row, to := range p.ends[p.from:p.to] {
			s := (*stub)(stubs[width*int(places[row]):])
			if int(to)-from <= width && from+width <= len(p.data) {
				*s = stub(p.data[from:])
			} else {
				binary.LittleEndian.PutUint64(s[:], uint64(width)|uint64(from)<<32)
				binary.LittleEndian.PutUint64(s[8:], uint64(to)|uint64(i)<<32)
			}
			from = int(to)
		}
		data[i], places = p.data, places[p.to-p.from:]
	}
	for group := range slices.Chunk(stubs, 64*width) {
		// Touching a group of strings first has the processor fetch them from memory side by side.
		var touched byte
		for at := 0; at < len(group); at += width {
			if s := (*stub)(group[at:]); !s.whole() {
				text := s.text(data)
				touched += text[0] + text[len(text)/2] + text[len(text)-1]
			}
		}
		runtime.KeepAlive(touched)
		for at := 0; at < len(group); at += width {
			o.resolve((*stub)(group[at:]), data)
		}
	}
}

func (o *output) resolve(s *stub, data [][]byte) {
	n, room := len(o.open), cap(o.open)-len(o.open)
	if !s.whole() {
		if text := s.text(data); len(text) <= room {
			o.open = append(o.open, text...)
		} else {
			o.share(text)
		}
	} else if room >= len(s) {
		*(*stub)(o.open[n : n+len(s)]) = *s
		o.open = o.open[:n+1+int(s[0])]
	} else {
		o.share(s[:1+s[0]])
	}
}
