package column

import (
	"encoding/binary"
	"iter"
	"runtime"
	"slices"
)

// leastSorted is the fewest rows that are worth sorting.
const leastSorted = 256

// Sorted yields the payload in parts, each valid until the next. It has as many bytes as Parts,
// with the rows in the order of the named columns, which spares the server a quarter of its work.
// Rows that are equal in those keep their order. A block that is not worth sorting stays as it is.
func (b Body) Sorted(columns []string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if key := b.block.key(columns); key != nil {
			s, _ := sorters.Get().(*sorter)
			defer sorters.Put(s)
			if s.sort(key, b.Rows) {
				o := output{sorter: s, yield: yield, open: slices.Concat(b.Parts[:b.leading]...)}
				o.native(b.block, s.places)
				o.flush()
				return
			}
		}
		slices.Values(b.Parts)(yield)
	}
}

// key returns nil unless the block can be sorted by the columns.
func (b *block) key(columns []string) (key []word) {
	if b == nil || b.rows < leastSorted || slices.ContainsFunc(b.columns, func(c laid) bool { return !c.kind.flat() }) {
		return nil
	}
	for _, name := range columns {
		i := slices.IndexFunc(b.columns, func(c laid) bool { return c.def.Name == name })
		if i < 0 {
			return nil
		}
		words := b.words(&b.columns[i])
		if words == nil {
			return nil
		}
		key = append(key, words...)
	}
	return key
}

// flat reports whether each of the type's buffers has one value for each row.
func (k *kind) flat() bool {
	return k.shape != arrayShape && k.shape != variantShape && !slices.ContainsFunc(k.kids, func(kid *kind) bool { return !kid.flat() })
}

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

// strings writes values of any length: at their places, if they have any.
func (o *output) strings(pieces []piece, places []uint32) {
	if places == nil {
		for _, p := range pieces {
			o.share(p.bytes(p.from, p.to))
		}
		return
	}
	// Each place first learns where its string lies: in which piece, from where and up to where.
	const width = 12
	sources, data := o.sorter.scratch(len(places)*width), make([][]byte, len(pieces))
	for i, p := range pieces {
		from := uint32(p.start(p.from))
		for row, to := range p.ends[p.from:p.to] {
			source := (*[width]byte)(sources[width*int(places[row]):])
			binary.LittleEndian.PutUint64(source[:], uint64(from)|uint64(to)<<32)
			binary.LittleEndian.PutUint32(source[8:], uint32(i))
			from = to
		}
		data[i], places = p.data, places[p.to-p.from:]
	}
	var texts [64][]byte
	for group := range slices.Chunk(sources, len(texts)*width) {
		// Touching a group of strings first has the processor fetch them from memory side by side.
		n, touched := len(group)/width, byte(0)
		for i := range n {
			source := (*[width]byte)(group[i*width:])
			text := data[binary.LittleEndian.Uint32(source[8:])][binary.LittleEndian.Uint32(source[:]):binary.LittleEndian.Uint32(source[4:])]
			texts[i], touched = text, touched+text[0]+text[len(text)/2]+text[len(text)-1]
		}
		runtime.KeepAlive(touched)
		for _, text := range texts[:n] {
			if len(text) <= cap(o.open)-len(o.open) {
				o.open = append(o.open, text...)
			} else {
				o.share(text)
			}
		}
	}
}
