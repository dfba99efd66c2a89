package column

import (
	"fmt"

	"millrace/connectors/format"
)

// PutGroup gives a Nested column, counted as in Schema.Groups, an array of objects or tuples.
func (r *Rows) PutGroup(index int, array *format.Value) error {
	g := &r.schema.groups[index]
	for _, member := range g.members {
		c := &r.columns[member]
		if err := r.prepareColumn(c); err != nil {
			return err
		}
		c.rows++
		r.given += c.weight
	}
	n, err := r.groups[index].writeEach(array)
	if err != nil {
		return r.recordError(g.name, err)
	}
	for _, member := range g.members {
		r.columns[member].endArray(n)
	}
	return nil
}

// equalizeLengths makes the arrays of a Nested column equally long in the current row, as the server requires.
func (r *Rows) equalizeLengths(g *group) error {
	row := r.Len()
	length := -1
	for _, member := range g.members {
		if c := &r.columns[member]; c.hasValue(row) {
			n := c.start(row+1) - c.start(row)
			if length >= 0 && n != length {
				return r.recordError(c.def.Name,
					fmt.Errorf("it has %d elements, but another member of %s has %d", n, g.name, length))
			}
			length = n
		}
	}
	for _, member := range g.members {
		if c := &r.columns[member]; length > 0 && !c.hasValue(row) && c.fallback == DefaultZero {
			if err := r.message.charge(length * c.children[0].typ.zeroSize); err != nil {
				return r.recordError(c.def.Name, err)
			}
			c.truncateTo(row)
			c.fillDefaults(row)
			c.children[0].appendZeros(length)
			c.endArray(length)
			c.rows++
		}
	}
	return nil
}
