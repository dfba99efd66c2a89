package column

import (
	"millrace/connectors/format"
	"millrace/connectors/memory"
)

const (
	// sortBytes is the sorter's memory for each row, if no column is wider than a stringRef.
	sortBytes = 20
	// Up to this many defaults are written without calling Growth.Expect. EndRow has counted each of them once.
	maxUncheckedDefaults = 64
)

// Growth checks that there is memory for Rows before they grow. Measuring the buffers is slow, so writers only
// subtract from an allowance, and Check is called when that runs out.
type Growth struct {
	// Check reserves memory for the next bytes, and returns the allowance that may follow them.
	Check func(next int) (step int, err error)
	// Memory counts what is needed to parse JSON that arrives inside a text value.
	Memory *memory.Meter
	left   int
}

// Expect announces bytes that are about to be written. g may be nil.
func (g *Growth) Expect(bytes int) error {
	if g == nil {
		return nil
	}
	g.left -= bytes
	if g.left >= 0 {
		return nil
	}
	return g.check(bytes)
}

// check is kept out of line so that Expect is small enough to be inlined.
//
//go:noinline
func (g *Growth) check(bytes int) (err error) {
	g.left, err = g.Check(bytes)
	return err
}

// Restart drops the allowance, so that the next write calls Check.
func (g *Growth) Restart() { g.left = 0 }

// Watch makes the rows report to g what they are about to write.
func (r *Rows) Watch(g *Growth) { r.message.growth = g }

// expectText calls Growth.Expect if the buffer's data has to grow to hold the given number of bytes.
func (b *buffer) expectText(bytes int) error {
	if bytes+8 <= cap(b.data)-len(b.data) {
		return nil
	}
	return b.state.growth.Expect(bytes + cap(b.data)/4)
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
		n += len(inside[i].Name) + number
		if inside[i].Kind < format.Array {
			n += len(inside[i].S)
		}
	}
	return n
}

// Forecast predicts the effect of writing more bytes. held is the memory of the rows after their buffers have grown,
// without those bytes. copied is the size of the largest buffer that may be copied in order to grow.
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

// EncodingSize estimates the additional memory that it takes to encode and sort the rows.
func (r *Rows) EncodingSize() int {
	if r.joined != nil {
		return 0
	}
	n := 0
	widest := len(stringRef{})
	sortable := true
	for i := range r.columns {
		c := &r.columns[i]
		typ := c.buffer.typ
		if typ == nil || c.rows == 0 {
			continue
		}
		lacksValues := len(c.gaps) > 0 || c.rows < r.Len()
		if typ.rowWise || (c.fallback == DefaultComputed && lacksValues) {
			// A row-wise block is a copy of all the data, with a flag for each value.
			return r.Size() + r.Len()*len(r.columns)
		}
		sortable = sortable && typ.flat()
		c.walk(func(b *buffer) {
			switch {
			case b.typ == nil:
			case b.typ.lowCardinality:
				n += b.size() + 4*b.len()
			case b.typ.shape == arrayShape:
				n += 8 * len(b.ends)
			default:
				widest = max(widest, b.typ.width)
			}
		})
	}
	if sortable && r.Len() > 1 {
		n += r.Len() * (sortBytes + widest - len(stringRef{}))
	}
	return n
}
