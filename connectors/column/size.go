package column

import "unsafe"

// Size counts the bytes of row data, with the defaults that one more value could make real.
func (r *Rows) Size() int {
	n := 8 * r.Len()
	for i := range r.columns {
		c := &r.columns[i]
		n += c.size() + 8*len(c.gaps) + (r.Len()-c.rows)*c.floor
	}
	return n
}

// BareCap is about the Cap of Rows that have no buffers yet.
func (r *Rows) BareCap() int { return len(r.columns) * int(unsafe.Sizeof(cells{})) }

// Cap counts the bytes of memory held.
func (r *Rows) Cap() int {
	n := 8*cap(r.origins) + len(r.columns)*int(unsafe.Sizeof(cells{})-unsafe.Sizeof(buffer{}))
	for i := range r.columns {
		n += r.columns[i].capacity() + 8*cap(r.columns[i].gaps)
	}
	return n
}

// NoteSize makes the room that these Rows use the usual one for their schema.
func (r *Rows) NoteSize() {
	lengths := []int{r.Len()}
	for i := range r.columns {
		r.columns[i].walk(func(b *buffer) { lengths = append(lengths, len(b.data), len(b.ends)) })
	}
	r.schema.usual.Store(&lengths)
}

// UsualCap returns about the bytes that ReserveUsual allocates.
func (r *Rows) UsualCap() int {
	usual := r.schema.usual.Load()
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

// ReserveUsual gives new Rows the usual room. Growing to that size would leave several times as
// much garbage, in pages that the system must first map.
func (r *Rows) ReserveUsual() {
	usual := r.schema.usual.Load()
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
		r.columns[i].walk(func(b *buffer) { b.data, b.ends = make([]byte, 0, next()), make([]uint32, 0, next()) })
	}
}

// walk visits b and all the buffers within it.
func (b *buffer) walk(visit func(*buffer)) {
	visit(b)
	for _, kid := range b.kids {
		kid.walk(visit)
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
