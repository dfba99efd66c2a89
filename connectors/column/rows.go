package column

import (
	"errors"
	"fmt"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// Rows are reusable column buffers for one Table. A row is written with Put, in any order of
// columns, and finished with EndRow. After an error, Cut back to a row that was finished.
type Rows struct {
	schema  *Schema
	columns []cells
	// groups write one element of a Nested column into the buffers of its members.
	groups  []buffer
	origins []int64
	// given counts the values of this row that took the place of a default written here.
	given     int
	defaulted bool
	ledger    ledger
	// joined is set when each row is a whole message for the server to parse.
	joined *joined
}

// cells are the values of one column. A row that lacks a value costs nothing until a later one has
// one, so a sparse table is as cheap as a narrow one.
type cells struct {
	buffer
	*compiled
	// rows counts the rows in the buffer. All later ones lack a value, and so do those in gaps.
	rows int
	gaps []gap
	// weight is 1 if a value counts towards Rows.given.
	weight int
	own    notes
}

// gap is a run of rows that hold their default, or a placeholder for it.
type gap struct{ from, to int32 }

// NewRows returns empty buffers.
func (s *Schema) NewRows() *Rows {
	r := &Rows{schema: s, columns: make([]cells, len(s.columns)), groups: make([]buffer, len(s.groups))}
	for i := range r.columns {
		c := &r.columns[i]
		c.compiled, c.own = &s.columns[i], notes{column: s.columns[i].def.Name, ledger: &r.ledger}
		if c.err == nil {
			c.init(c.compiled.kind, &c.own)
		}
		if c.fallback != DefaultComputed {
			c.weight = 1
		}
	}
	for i, g := range s.groups {
		r.groups[i] = buffer{kind: g.element, notes: &notes{column: g.name, ledger: &r.ledger}}
		for _, member := range g.members {
			r.groups[i].kids = append(r.groups[i].kids, r.columns[member].kids[0])
		}
	}
	return r
}

// Table returns the table that the rows were written for.
func (r *Rows) Table() *Table { return r.schema.table }

// Len counts the finished rows.
func (r *Rows) Len() int { return len(r.origins) }

// Origin returns what EndRow was given for a row.
func (r *Rows) Origin(row int) int64 { return r.origins[row] }

// Put gives a column its value in the current row.
func (r *Rows) Put(column int, v *format.Value) error {
	c := &r.columns[column]
	k := c.buffer.kind
	if c.rows != len(r.origins) || k == nil {
		if err := r.reach(c); err != nil {
			return err
		}
	}
	if k.blank(v) {
		return r.putBlank(c)
	}
	c.rows++
	r.given += c.weight
	if err := k.put(&c.buffer, v); err != nil {
		return r.putFailed(c, err)
	}
	return nil
}

// putFailed returns nil if the value only counts as null.
func (r *Rows) putFailed(c *cells, err error) error {
	if !isAsNull(err) {
		return r.bad(c.def.Name, err)
	}
	c.rows--
	r.given -= c.weight
	return r.putBlank(c)
}

// PutFields gives the fields of an object to a column each, or to none where that is negative. It
// spells out the usual case of Put, to save a call for each.
func (r *Rows) PutFields(columns []int, object *format.Value) error {
	inside, at := object.Inside(), 0
	for _, column := range columns {
		v := &inside[at]
		if at += v.Span(); column < 0 {
			continue
		}
		c := &r.columns[column]
		if k := c.buffer.kind; c.rows == len(r.origins) && k != nil && !k.blank(v) {
			c.rows++
			r.given += c.weight
			if err := k.put(&c.buffer, v); err != nil {
				if err := r.putFailed(c, err); err != nil {
					return err
				}
			}
		} else if err := r.Put(column, v); err != nil {
			return err
		}
	}
	return nil
}

// reach makes a column ready for its value in the current row.
func (r *Rows) reach(c *cells) error {
	switch {
	case c.err != nil:
		return &fault.Error{Kind: fault.Setup, Skippable: true, Column: c.def.Name, Err: c.err}
	case c.rows > r.Len():
		return r.bad(c.def.Name, errors.New("its field is given twice; send it once"))
	case r.Len()-c.rows > fewGaps:
		if err := r.ledger.growth.Expect((r.Len() - c.rows) * c.floor); err != nil {
			return err
		}
	}
	c.skipTo(r.Len())
	return nil
}

func (r *Rows) putBlank(c *cells) error {
	switch {
	case c.required:
		return r.missingTime(c)
	case c.buffer.kind.nullable:
		c.pad(1)
		c.rows++
		r.given += c.weight
	default:
		c.skipTo(c.rows + 1)
	}
	return nil
}

// skipTo gives the default to the rows before this one that have no value.
func (c *cells) skipTo(row int) {
	if row == c.rows {
		return
	}
	c.appendDefaults(&c.buffer, row-c.rows)
	if last := len(c.gaps) - 1; last >= 0 && int(c.gaps[last].to) == c.rows {
		c.gaps[last].to = int32(row)
	} else {
		c.gaps = append(c.gaps, gap{int32(c.rows), int32(row)})
	}
	c.rows = row
}

func (c *compiled) appendDefaults(b *buffer, n int) {
	if c.fallback != DefaultConstant {
		b.pad(n)
		return
	}
	for range n {
		b.read(c.def.Constant)
	}
}

// EndRow finishes the current row. The columns that got no value have their defaults.
func (r *Rows) EndRow(origin int64) error {
	for _, column := range r.schema.required {
		if c := &r.columns[column]; c.rows <= r.Len() {
			return r.missingTime(c)
		}
	}
	for _, pair := range r.schema.either {
		if c := &r.columns[pair[0]]; !c.has(r.Len()) && !r.columns[pair[1]].has(r.Len()) {
			return r.missingTime(c)
		}
	}
	for i := range r.schema.groups {
		if err := r.evenOut(&r.schema.groups[i]); err != nil {
			return err
		}
	}
	if !r.ledger.claimAtOnce(r.schema.floor) {
		if err := r.ledger.claim(r.schema.floor); err != nil {
			return r.bad("", err)
		}
	}
	r.defaulted = r.defaulted || r.given < r.schema.filled
	r.origins = append(r.origins, origin)
	r.given = 0
	return nil
}

func (r *Rows) missingTime(c *cells) error {
	return r.bad(c.def.Name, errors.New("it has no value, and 1970 would misfile or expire the row, since the "+
		"partition key or a TTL reads it; send the field, or give the column a DEFAULT"))
}

func (r *Rows) bad(column string, err error) error {
	if errors.Is(err, errBase64Decimal) {
		return &fault.Error{Kind: fault.Setup, Skippable: true, Column: column, Err: errBase64Decimal}
	}
	return &fault.Error{Kind: fault.BadRecord, Table: r.Table().Name.String(), Column: column, Err: err}
}

// PutGroup gives a Nested column, counted as in Schema.Groups, an array of objects or tuples.
func (r *Rows) PutGroup(index int, array *format.Value) error {
	g := &r.schema.groups[index]
	for _, member := range g.members {
		c := &r.columns[member]
		if err := r.reach(c); err != nil {
			return err
		}
		c.rows++
		r.given += c.weight
	}
	n, err := r.groups[index].writeEach(array)
	if err != nil {
		return r.bad(g.name, err)
	}
	for _, member := range g.members {
		r.columns[member].endArray(n)
	}
	return nil
}

// evenOut makes the arrays of a Nested column equally long, as the server demands.
func (r *Rows) evenOut(g *group) error {
	row, length := r.Len(), -1
	for _, member := range g.members {
		if c := &r.columns[member]; c.has(row) {
			n := c.start(row+1) - c.start(row)
			if length >= 0 && n != length {
				return r.bad(c.def.Name, fmt.Errorf("it has %d elements, but another member of %s has %d", n, g.name, length))
			}
			length = n
		}
	}
	for _, member := range g.members {
		if c := &r.columns[member]; length > 0 && !c.has(row) && c.fallback == DefaultZero {
			if err := r.ledger.claim(length * c.kids[0].kind.floor); err != nil {
				return r.bad(c.def.Name, err)
			}
			c.cutTo(row)
			c.skipTo(row)
			c.kids[0].pad(length)
			c.endArray(length)
			c.rows++
		}
	}
	return nil
}

// has reports whether the last row was given a value.
func (c *cells) has(row int) bool {
	return c.rows > row && (len(c.gaps) == 0 || int(c.gaps[len(c.gaps)-1].to) <= row)
}

// Cut keeps the first rows, and drops the others and the unfinished one.
func (r *Rows) Cut(rows int) {
	for i := range r.columns {
		r.columns[i].cutTo(rows)
	}
	r.origins, r.given = r.origins[:rows], 0
	r.ForgetIgnored()
}

func (c *cells) cutTo(rows int) {
	if c.rows <= rows {
		return
	}
	c.cut(rows)
	c.rows = rows
	for last := len(c.gaps) - 1; last >= 0 && int(c.gaps[last].to) > rows; last-- {
		if c.gaps[last].to = int32(rows); int(c.gaps[last].from) >= rows {
			c.gaps = c.gaps[:last]
		}
	}
}

// Defaulted reports whether, since the last call, a row got a default that the server will not check.
func (r *Rows) Defaulted() bool {
	defaulted := r.defaulted
	r.defaulted = false
	return defaulted
}
