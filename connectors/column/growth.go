package column

import (
	"millrace/connectors/format"
	"millrace/connectors/memory"
)

const (
	// sortBytes is the sorter's memory for each row, if no column is wider than a stub.
	sortBytes = 20
	// fewGaps rows without a value are written without a word: each was counted when it ended.
	fewGaps = 64
)

// Growth watches the memory of some Rows. Their writers count down what they may add, which costs a
// subtraction, and only then are the buffers measured.
type Growth struct {
	// Check makes sure of memory for the next bytes, and returns how many more may follow them before
	// it is called again.
	Check func(next int) (step int, err error)
	// Memory counts the trees of JSON that comes inside text.
	Memory *memory.Meter
	left   int
}

// Expect announces bytes that are about to be written. g may be nil.
func (g *Growth) Expect(bytes int) error {
	if g == nil {
		return nil
	}
	if g.left -= bytes; g.left >= 0 {
		return nil
	}
	return g.check(bytes)
}

//go:noinline
func (g *Growth) check(bytes int) (err error) {
	g.left, err = g.Check(bytes)
	return err
}

// Restart has the next bytes checked.
func (g *Growth) Restart() { g.left = 0 }

// Watch has the rows announce what they write.
func (r *Rows) Watch(g *Growth) { r.ledger.growth = g }

// expectText announces bytes that do not fit into the buffer's data as it is.
func (b *buffer) expectText(bytes int) error {
	if bytes+8 <= cap(b.data)-len(b.data) {
		return nil
	}
	return b.notes.growth.Expect(bytes + cap(b.data)/4)
}

// textSize is about the length of a value as text or as JSON.
func textSize(v *format.Value) int {
	const number = 24
	if v.Kind < format.Array || v.S != "" {
		return len(v.S) + number
	}
	n := 0
	inside := v.Inside()
	for i := range inside {
		if n += len(inside[i].Name) + number; inside[i].Kind < format.Array {
			n += len(inside[i].S)
		}
	}
	return n
}

// Forecast returns the memory that the rows hold once their buffers have made room for more bytes,
// leaving out those bytes, and the largest buffer that may be copied for that.
func (r *Rows) Forecast(more int) (held, copied int) {
	held = r.Cap()
	grow := func(length, capacity int) {
		if length+more > capacity {
			// append adds a quarter to a buffer that is full.
			held += max(length+length/4-capacity, 0)
			copied = max(copied, capacity)
		}
	}
	grow(8*len(r.origins), 8*cap(r.origins))
	for i := range r.columns {
		r.columns[i].walk(func(b *buffer) {
			grow(len(b.data), cap(b.data))
			grow(4*len(b.ends), 4*cap(b.ends))
		})
	}
	return held, copied
}

// EncodingSize returns about the memory that encoding and sorting the rows takes beside them.
func (r *Rows) EncodingSize() int {
	if r.joined != nil {
		return 0
	}
	n, widest, sorted := 0, len(stub{}), true
	for i := range r.columns {
		c := &r.columns[i]
		k := c.buffer.kind
		if k == nil || c.rows == 0 {
			continue
		}
		if k.rowWise || c.fallback == DefaultComputed && (len(c.gaps) > 0 || c.rows < r.Len()) {
			return r.Size() + r.Len()*len(r.columns)
		}
		sorted = sorted && k.flat()
		c.walk(func(b *buffer) {
			switch {
			case b.kind == nil:
			case b.kind.dictionary:
				n += b.size() + 4*b.len()
			case b.kind.shape == arrayShape:
				n += 8 * len(b.ends)
			default:
				widest = max(widest, b.kind.width)
			}
		})
	}
	if sorted && r.Len() > 1 {
		n += r.Len() * (sortBytes + widest - len(stub{}))
	}
	return n
}
