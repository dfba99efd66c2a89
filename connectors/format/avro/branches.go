package avro

import (
	"slices"
	"strings"

	"millrace/connectors/format"
)

// step leads from a value to one of its fields or, with a branch, to itself if it is of that branch.
type step struct {
	field  string
	branch *node
}

// finder is a record's format.Shape.Finder, for names such as to.Address.city and amount.long, in
// which a union's field is followed by the type of one branch.
func (n *node) finder(column string) func(*format.Value) *format.Value {
	var path []step
	for name := range strings.SplitSeq(column, ".") {
		if i := slices.IndexFunc(n.fields, func(f field) bool { return f.name == name }); i >= 0 {
			path = append(path, step{field: name})
			n = n.fields[i].node
		} else if i := slices.IndexFunc(n.branches, func(b *node) bool { return b.name == name }); i >= 0 {
			n = n.branches[i]
			path = append(path, step{branch: n})
		} else {
			return nil
		}
	}
	if !slices.ContainsFunc(path, func(s step) bool { return s.branch != nil }) {
		return nil
	}
	return func(v *format.Value) *format.Value {
		for _, s := range path {
			if s.branch == nil {
				v = v.Field(s.field)
			} else if v == nil || !s.branch.mayGive(v) {
				return nil
			}
		}
		return v
	}
}

// mayGive reports whether v could be a value of the type. A value does not say whether it was an int
// or a long, nor which of two records with the same fields.
func (n *node) mayGive(v *format.Value) bool {
	switch n.op {
	case opRecord:
		i := 0
		for inner := range v.Children {
			if i == len(n.fields) || n.fields[i].name != inner.Name {
				return false
			}
			i++
		}
		return v.Kind == format.Object && i == len(n.fields)
	case opTime:
		return v.IsTime()
	case opDecimal, opBigDecimal, opVariableDecimal:
		return v.Kind == format.Decimal || v.Kind == format.Number
	case opUUID:
		return v.Kind == format.Text || v.Kind == format.Bytes
	default:
		return v.Kind != format.Null && v.Kind == kinds[n.op]
	}
}

var kinds = [opDuration + 1]format.Kind{
	opBool: format.Bool, opLong: format.Int, opFloat: format.Float32, opDouble: format.Float64, opString: format.Text,
	opEnum: format.Symbol, opArray: format.Array, opMap: format.Object, opBytes: format.Bytes, opDuration: format.Object,
}
