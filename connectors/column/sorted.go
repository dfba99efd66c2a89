package column

import (
	"iter"
	"slices"

	"millrace/connectors/panics"
)

// minSortedRows is the fewest rows that are worth sorting.
const minSortedRows = 256

// Sorted yields the payload with its rows sorted by the named columns, which saves the server a quarter of its work.
// Each part is valid until the next, and together they have as many bytes as Parts. The sort is stable. A block that is
// not worth sorting is yielded as it is.
//
// After a panic the payload ends early, and the table's later blocks are not sorted.
func (b Body) Sorted(columns []string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		sorted := false
		err := panics.Guard(func() error {
			sorted = b.yieldSorted(columns, yield)
			return nil
		})
		switch {
		case err != nil:
			// The server stores nothing of a payload that is cut short. It can sort the next attempt itself.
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
	if cap(s.dests) > 4*b.Rows+minSortedRows {
		s = new(sorter) // The memory budget has counted only what this block needs.
	}
	moves := s.sort(key, b.Rows)
	if moves {
		o := output{sorter: s, yield: yield, open: slices.Concat(b.Parts[:b.leading]...)}
		o.native(b.block, s.dests)
		o.flush()
	}
	sorters.Put(s)
	return moves
}

// key returns the words of the sorting key, or nil if the block is not to be sorted here.
func (b *block) key(columns []string) (key []keyWord) {
	if b == nil || b.rows < minSortedRows || b.schema.unsortable.Load() {
		return nil
	}
	if slices.ContainsFunc(b.columns, func(c blockColumn) bool { return !c.typ.flat() }) {
		return nil
	}
	for _, name := range columns {
		i := slices.IndexFunc(b.columns, func(c blockColumn) bool { return c.def.Name == name })
		if i < 0 {
			return nil
		}
		words := b.keyWords(&b.columns[i])
		if words == nil {
			return nil
		}
		key = append(key, words...)
	}
	return key
}

// flat reports whether each of the type's buffers has one value for each row.
func (typ *colType) flat() bool {
	if typ.shape == arrayShape || typ.shape == variantShape {
		return false
	}
	return !slices.ContainsFunc(typ.children, func(child *colType) bool { return !child.flat() })
}
