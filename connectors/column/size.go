package column

import "unsafe"

// Size counts the bytes of row data, including the defaults that have not been written yet.
func (r *Rows) Size() int {
	n := 8 * r.Len()
	for i := range r.columns {
		c := &r.columns[i]
		n += c.size() + 8*len(c.gaps) + (r.Len()-c.rows)*c.defaultSize
	}
	return n
}

// BareCap is about the Cap of Rows that have no buffers yet.
func (r *Rows) BareCap() int { return len(r.columns) * int(unsafe.Sizeof(columnData{})) }

// Cap counts the bytes of memory held.
func (r *Rows) Cap() int {
	n := 8*cap(r.origins) + len(r.columns)*int(unsafe.Sizeof(columnData{})-unsafe.Sizeof(buffer{}))
	for i := range r.columns {
		n += r.columns[i].capacity() + 8*cap(r.columns[i].gaps)
	}
	return n
}

// NoteSize records the size of these Rows' buffers in their schema, for ReserveUsual.
func (r *Rows) NoteSize() {
	lengths := []int{r.Len()}
	for i := range r.columns {
		r.columns[i].walk(func(b *buffer) { lengths = append(lengths, len(b.data), len(b.ends)) })
	}
	r.schema.usualLengths.Store(&lengths)
}

// UsualCap returns about the bytes that ReserveUsual allocates.
func (r *Rows) UsualCap() int {
	usual := r.schema.usualLengths.Load()
	if usual == nil {
		return 0
	}
	lengths := *usual
	n := 8 * lengths[0]
	for i := 1; i < len(lengths); i += 2 {
		n += lengths[i] + 4*lengths[i+1]
	}
	return n + n/8
}

// ReserveUsual allocates the buffers of new Rows at the sizes that NoteSize recorded. Growing to those sizes would
// leave several times as much garbage, in pages that the system must first map.
func (r *Rows) ReserveUsual() {
	usual := r.schema.usualLengths.Load()
	if usual == nil {
		return
	}
	lengths := *usual
	next := func() int {
		n := lengths[0]
		lengths = lengths[1:]
		return n + n/8
	}
	r.origins = make([]int64, 0, next())
	for i := range r.columns {
		r.columns[i].walk(func(b *buffer) {
			b.data = make([]byte, 0, next())
			b.ends = make([]uint32, 0, next())
		})
	}
}

// walk visits b and all the buffers within it.
func (b *buffer) walk(visit func(*buffer)) {
	visit(b)
	for _, child := range b.children {
		child.walk(visit)
	}
}

func (b *buffer) size() (n int) {
	b.walk(func(b *buffer) { n += len(b.data) + 4*len(b.ends) })
	return n
}

func (b *buffer) capacity() (n int) {
	b.walk(func(b *buffer) { n += int(unsafe.Sizeof(*b)) + cap(b.data) + 4*cap(b.ends) })
	return n
}
