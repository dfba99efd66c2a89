package mapping

import (
	"strings"

	"millrace/connectors/format"
)

// maxBranchShapes bounds the shapes whose branches a target remembers.
const maxBranchShapes = 256

// branchColumn is a column such as to.Address.city, whose name has the type of one branch of an Avro union in it.
// That is how ClickHouse's own parser names such columns.
type branchColumn struct {
	column int
	find   func(row *format.Value) *format.Value
}

func (p *plan) addDotted(byName []int) {
	for _, i := range byName {
		if name := p.table.Columns[i].Name; strings.Contains(name, ".") {
			p.dotted = append(p.dotted, namedColumn{name: name, column: i})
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
			columns = append(columns, branchColumn{column: c.column, find: find})
		}
	}
	if t.branches == nil || len(t.branches) == maxBranchShapes {
		t.branches = map[*format.Shape][]branchColumn{}
	}
	t.branches[shape] = columns
	return columns
}

func (t *target) placeBranches(shape *format.Shape, row *format.Value) error {
	if shape == nil || shape.Finder == nil {
		return nil
	}
	defer t.resetNested()
	for _, c := range t.branchesOf(shape) {
		v := c.find(row)
		if v == nil || t.rows.HasValue(c.column) {
			continue
		}
		t.fed = true
		t.rows.NoteChangedRule()
		t.fitter.takeWithin(row, v)
		if err := t.rows.Put(c.column, v); err != nil {
			return err
		}
	}
	t.dropTakenFromUnknown()
	return nil
}

// takeWithin marks v as taken whole, and each object around it as taken in part. It reports whether v is in outer.
func (f *fitter) takeWithin(outer, v *format.Value) bool {
	for inner := range outer.Children {
		if inner == v || (inner.Kind == format.Object && f.takeWithin(inner, v)) {
			f.take(inner, inner == v)
			return true
		}
	}
	return false
}
