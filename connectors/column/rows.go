package column

import (
	"errors"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// Rows are reusable column buffers for one Table. A row is written with Put, in any order of
// columns, and finished with EndRow. After an error, the unfinished row must be dropped.
type Rows struct {
	schema  *Schema
	columns []columnData
	// groups write one element of a Nested column into the buffers of its members.
	groups  []buffer
	origins []int64
	// given counts the values that the current row has for columns whose default is written here. If it ends up below
	// Schema.clientDefaults, the row has such a default, and defaulted is set.
	given     int
	defaulted bool

	message messageState
	// joined is set if each row is a whole message for the server to parse.
	joined *joined
}

// columnData holds the values of one column. Defaults are written only when a later row has a value, so a table with
// many unused columns is as cheap as a narrow one.
type columnData struct {
	buffer
	*compiledColumn
	// rows counts the rows in the buffer. All later ones lack a value, and so do those in gaps.
	rows int
	gaps []gap
	// weight is 1 if a value counts towards Rows.given.
	weight int
	// ownState is what buffer.state points to.
	ownState columnState
}

// gap is a run of rows that hold their default, or a placeholder for it.
type gap struct{ from, to int32 }

// NewRows returns empty buffers.
func (s *Schema) NewRows() *Rows {
	r := &Rows{schema: s, columns: make([]columnData, len(s.columns)), groups: make([]buffer, len(s.groups))}
	for i := range r.columns {
		c := &r.columns[i]
		c.compiledColumn = &s.columns[i]
		c.ownState = columnState{column: s.columns[i].def.Name, messageState: &r.message}
		if c.err == nil {
			c.init(c.compiledColumn.typ, &c.ownState)
		}
		if c.fallback != DefaultComputed {
			c.weight = 1
		}
	}
	for i, g := range s.groups {
		r.groups[i] = buffer{typ: g.element, state: &columnState{column: g.name, messageState: &r.message}}
		for _, member := range g.members {
			r.groups[i].children = append(r.groups[i].children, r.columns[member].children[0])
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
	typ := c.buffer.typ
	if c.rows != len(r.origins) || typ == nil {
		if err := r.prepareColumn(c); err != nil {
			return err
		}
	}
	if typ.isEmpty(v) {
		return r.putEmpty(c)
	}
	c.rows++
	r.given += c.weight
	if err := typ.put(&c.buffer, v); err != nil {
		return r.putFailed(c, err)
	}
	return nil
}

// putFailed handles an error of put. For a value that only counts as null, it writes that and returns nil.
func (r *Rows) putFailed(c *columnData, err error) error {
	if !isAsNull(err) {
		return r.recordError(c.def.Name, err)
	}
	c.rows--
	r.given -= c.weight
	return r.putEmpty(c)
}

// PutFields gives field i of an object to column columns[i], or skips it if that is negative. It repeats the fast path
// of Put, to save a call for each field.
func (r *Rows) PutFields(columns []int, object *format.Value) error {
	inside := object.Inside()
	at := 0
	for _, column := range columns {
		v := &inside[at]
		at += v.Span()
		if column < 0 {
			continue
		}
		c := &r.columns[column]
		if typ := c.buffer.typ; c.rows == len(r.origins) && typ != nil && !typ.isEmpty(v) {
			c.rows++
			r.given += c.weight
			if err := typ.put(&c.buffer, v); err != nil {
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

// prepareColumn prepares a column for its value in the current row, by filling the earlier rows that have none.
func (r *Rows) prepareColumn(c *columnData) error {
	switch {
	case c.err != nil:
		return &fault.Error{Kind: fault.Setup, Skippable: true, Column: c.def.Name, Err: c.err}
	case c.rows > r.Len():
		return r.recordError(c.def.Name, errors.New("its field is given twice; send it once"))
	case r.Len()-c.rows > maxUncheckedDefaults:
		if err := r.message.growth.Expect((r.Len() - c.rows) * c.defaultSize); err != nil {
			return err
		}
	}
	c.fillDefaults(r.Len())
	return nil
}

func (r *Rows) putEmpty(c *columnData) error {
	switch {
	case c.required:
		return r.missingTime(c)
	case c.buffer.typ.nullable:
		c.appendZeros(1)
		c.rows++
		r.given += c.weight
	default:
		c.fillDefaults(c.rows + 1)
	}
	return nil
}

// fillDefaults writes the default for each row from the end of the buffer up to, but not including, row.
func (c *columnData) fillDefaults(row int) {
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

func (c *compiledColumn) appendDefaults(b *buffer, n int) {
	if c.fallback != DefaultConstant {
		b.appendZeros(n)
		return
	}
	for range n {
		b.appendRowBinary(c.def.Constant)
	}
}

// EndRow finishes the current row. The columns that got no value have their defaults.
func (r *Rows) EndRow(origin int64) error {
	for _, column := range r.schema.required {
		if c := &r.columns[column]; c.rows <= r.Len() {
			return r.missingTime(c)
		}
	}
	for _, pair := range r.schema.eitherRequired {
		if c := &r.columns[pair[0]]; !c.hasValue(r.Len()) && !r.columns[pair[1]].hasValue(r.Len()) {
			return r.missingTime(c)
		}
	}
	for i := range r.schema.groups {
		if err := r.equalizeLengths(&r.schema.groups[i]); err != nil {
			return err
		}
	}
	if !r.message.tryCharge(r.schema.defaultRowSize) {
		if err := r.message.charge(r.schema.defaultRowSize); err != nil {
			return r.recordError("", err)
		}
	}
	r.defaulted = r.defaulted || r.given < r.schema.clientDefaults
	r.origins = append(r.origins, origin)
	r.given = 0
	return nil
}

func (r *Rows) missingTime(c *columnData) error {
	return r.recordError(c.def.Name, errors.New("it has no value, and 1970 would misfile or expire the row, since the "+
		"partition key or a TTL reads it; send the field, or give the column a DEFAULT"))
}

func (r *Rows) recordError(column string, err error) error {
	if errors.Is(err, errBase64Decimal) {
		return &fault.Error{Kind: fault.Setup, Skippable: true, Column: column, Err: errBase64Decimal}
	}
	return &fault.Error{Kind: fault.BadRecord, Table: r.Table().Name.String(), Column: column, Err: err}
}

// hasValue reports whether row, which must be the current one, was given a value.
func (c *columnData) hasValue(row int) bool {
	return c.rows > row && (len(c.gaps) == 0 || int(c.gaps[len(c.gaps)-1].to) <= row)
}

// Truncate keeps the first rows, and drops the others and the unfinished one.
func (r *Rows) Truncate(rows int) {
	for i := range r.columns {
		r.columns[i].truncateTo(rows)
	}
	r.origins = r.origins[:rows]
	r.given = 0
	r.ForgetIgnored()
}

func (c *columnData) truncateTo(rows int) {
	if c.rows <= rows {
		return
	}
	c.truncate(rows)
	c.rows = rows
	for last := len(c.gaps) - 1; last >= 0 && int(c.gaps[last].to) > rows; last-- {
		c.gaps[last].to = int32(rows)
		if int(c.gaps[last].from) >= rows {
			c.gaps = c.gaps[:last]
		}
	}
}

// Defaulted reports whether any row since the last call got a default that was written here, and not by the server.
func (r *Rows) Defaulted() bool {
	defaulted := r.defaulted
	r.defaulted = false
	return defaulted
}
