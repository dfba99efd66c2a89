package mapping

import (
	"strings"

	"millrace/connectors/format"
)

// maxShapes bounds the shapes whose branches a target remembers.
const maxShapes = 256

// branchColumn is a column such as to.Address.city, which names a branch of an Avro union as ClickHouse's own parser wants it.
type branchColumn struct {
	column int
	find   func(row *format.Value) *format.Value
}

func (p *plan) addDotted(byName []int) {
	for _, i := range byName {
		if name := p.table.Columns[i].Name; strings.Contains(name, ".") {
			p.dotted = append(p.dotted, namedColumn{name, i})
		}
	}
}

func (t *target) branchesOf(shape *format.Shape) []branchColumn {
	columns, known := t.branches[shape]
	if known {
		return columns
	}
	for _, c := range t.dotted {
		if find := shape.Finder(c.name); find != nil {
			columns = append(columns, branchColumn{c.column, find})
		}
	}
	if t.branches == nil || len(t.branches) == maxShapes {
		t.branches = map[*format.Shape][]branchColumn{}
	}
	t.branches[shape] = columns
	return columns
}

func (t *target) placeBranches(shape *format.Shape, row *format.Value) error {
	if shape == nil || shape.Finder == nil {
		return nil
	}
	defer t.forgetNested()
	for _, c := range t.branchesOf(shape) {
		v := c.find(row)
		if v == nil || t.rows.Given(c.column) {
			continue
		}
		t.fed = true
		t.rows.NoteChangedRule()
		t.fitter.takeWithin(row, v)
		if err := t.rows.Put(c.column, v); err != nil {
			return err
		}
	}
	t.dropTaken()
	return nil
}

// takeWithin takes v whole, and in part each object that leads to it. It reports whether there is v in outer.
func (f *fitter) takeWithin(outer, v *format.Value) bool {
	for inner := range outer.Children {
		if inner == v || inner.Kind == format.Object && f.takeWithin(inner, v) {
			f.take(inner, inner == v)
			return true
		}
	}
	return false
}
