package column

import (
	"iter"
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
