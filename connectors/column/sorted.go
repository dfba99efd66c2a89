package column

import (
	"iter"
	"slices"

	"millrace/connectors/panics"
)

// leastSorted is the fewest rows that are worth sorting.
const leastSorted = 256

// Sorted yields the payload in parts, each valid until the next. It has as many bytes as Parts,
// with the rows in the order of the named columns, which spares the server a quarter of its work.
// Rows that are equal in those keep their order. A block that is not worth sorting stays as it is.
// After a panic the payload ends early, and the table's later blocks stay as they are.
func (b Body) Sorted(columns []string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		sorted := false
		err := panics.Guard(func() error {
			sorted = b.yieldSorted(columns, yield)
			return nil
		})
		switch {
		case err != nil:
			// A payload that is cut short lands nothing, and the server can sort the next.
			b.block.schema.unsortable.Store(true)
		case !sorted:
			slices.Values(b.Parts)(yield)
		}
	}
}

// yieldSorted yields nothing, and returns false, if the block stays as it is.
func (b Body) yieldSorted(columns []string, yield func([]byte) bool) bool {
	key := b.block.key(columns)
	if key == nil {
		return false
	}
	s, _ := sorters.Get().(*sorter)
	if cap(s.places) > 4*b.Rows+leastSorted {
		s = new(sorter) // The budget counts only what this block needs.
	}
	moves := s.sort(key, b.Rows)
	if moves {
		o := output{sorter: s, yield: yield, open: slices.Concat(b.Parts[:b.leading]...)}
		o.native(b.block, s.places)
		o.flush()
	}
	sorters.Put(s)
	return moves
}

// key returns nil unless the block can be sorted by the columns.
func (b *block) key(columns []string) (key []word) {
	if b == nil || b.rows < leastSorted || b.schema.unsortable.Load() || slices.ContainsFunc(b.columns, func(c laid) bool { return !c.kind.flat() }) {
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
