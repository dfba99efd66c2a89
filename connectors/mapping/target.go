package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/joined"
	"millrace/connectors/transform"
)

// target is one table of a RowWriter: its column buffers, and what the writer has learned about matching for it.
type target struct {
	*plan
	rows   *column.Rows
	root   matcher
	shapes shapeCache
	// branches holds the columns that name a branch of an Avro union, for each shape.
	branches map[*format.Shape][]branchColumn
	// framer is set when the server parses the messages.
	framer *joined.Framer
	// schemaSensitive is for RowStats.SchemaSensitive.
	schemaSensitive bool

	// lastRecord is the number of the last record that had a row here. Its rows start at undoMark.
	lastRecord uint64
	undoMark   int

	// The rest is about the current row. fed is set once one of its fields has fed a column.
	fed bool
	// unknown are the fields that feed nothing.
	unknown []fieldValue
	// otherCase are the fields that match a column only in another letter case. They wait for the end of their
	// object, which may also have the exact name.
	otherCase []fieldValue
	// nested are the Protobuf fields whose insides may feed further columns, by way of fitter.
	nested []fieldValue
	fitter fitter
}

// newTarget returns an empty target. serverFormat is nil unless the server parses the messages.
func newTarget(p *plan, serverFormat *joined.Format) *target {
	t := &target{plan: p, root: matcher{node: p.row, storedWhole: p.storesWholeRow}}
	if serverFormat == nil {
		t.rows = p.schema.NewRows()
		return t
	}
	t.rows = p.schema.NewJoined(serverFormat.Name)
	t.framer = serverFormat.NewFramer(p.table, p.schema)
	return t
}

// capacity counts the bytes of memory held.
func (t *target) capacity() int { return t.rows.Cap() + t.root.capacity() }

// write adds the current row of a scope. It leaves the row's unknown fields for the caller to handle.
func (t *target) write(in *transform.Scope, origin int64) error {
	if t.framer != nil {
		return t.writeJoined(in.Row.S, origin)
	}
	t.fed = t.storesWholeRow
	if t.protobuf != nil {
		t.fitter.start(in)
	}
	shape := in.Decoded.Shape
	var err error
	switch cached := t.shapes.find(shape); {
	case cached != nil && cached.usable:
		t.fed = t.fed || cached.feeds
		err = t.rows.PutFields(cached.columns, in.Row)
		if err == nil && cached.fields != nil {
			err = t.placeOtherFields(cached, in.Row)
		}
	case in.Row.Kind == format.Object && t.root.columns == nil:
		err = t.placeFields(&t.root, in.Row)
		if err == nil && shape != nil && cached == nil {
			t.cacheShape(shape, in.Row)
		}
	default:
		_, err = t.place(&t.root, in.Row)
	}
	if t.dotted != nil && err == nil {
		err = t.placeBranches(shape, in.Row)
	}
	if len(t.nested) > 0 && err == nil {
		err = t.placeNested(in.Row)
	}
	if err != nil {
		return err
	}
	if t.delimited && bytes.HasSuffix(in.Record.Value, []byte{0}) {
		t.rows.NoteChangedRule() // the first release kept the zero byte in the last cell
	}
	if !t.fed && !t.root.isLeaf() {
		return t.badRecord("", t.explainNoMatch(in.Row))
	}
	for i := range t.lookups {
		if err := t.writeLookup(in, &t.lookups[i]); err != nil {
			return err
		}
	}
	return t.rows.EndRow(origin)
}

func (t *target) writeLookup(in *transform.Scope, c *lookupColumn) error {
	v, err := in.Find(&c.source)
	if err != nil {
		return t.badRecord(t.table.Columns[c.column].Name, err)
	}
	if v == nil {
		return nil
	}
	return t.rows.Repeat(c.column, v)
}

// resetRow drops what is noted about the current row, and with it the references to the message.
func (t *target) resetRow() {
	clear(t.unknown)
	clear(t.otherCase)
	t.unknown = t.unknown[:0]
	t.otherCase = t.otherCase[:0]
	t.rows.ForgetIgnored()
	if t.protobuf != nil {
		t.resetNested()
	}
}

func (t *target) badRecord(column string, err error) error {
	return &fault.Error{Kind: fault.BadRecord, Table: t.table.Name.String(), Column: column, Err: err}
}

// explainNoMatch returns the error for a row none of whose fields feeds a column, with the likely cause.
func (t *target) explainNoMatch(row *format.Value) error {
	has := func(name string) bool { return row.Field(name) != nil }
	start := "none of its fields feeds a column of " + t.table.Name.String()
	switch {
	case row.Kind == format.Text && strings.HasPrefix(strings.TrimSpace(row.S), "{"):
		return errors.New("the message is a string that holds JSON; the producer encodes it twice")
	case row.Kind != format.Object:
		return fmt.Errorf("%s is not an object; to store messages as they are, set format=raw", row)
	case has("op") && (has("after") || has("before")), row.Field("payload").Field("op") != nil:
		return errors.New(start + ": it looks like a Debezium change; set envelope=debezium")
	case has("schema") && has("payload"):
		return errors.New(start + ": it looks like Kafka Connect's envelope; set format=connect-json")
	}
	const maxExamples = 8
	var fields []string
	for field := range row.Children {
		for inner := range field.Children {
			if t.root.lowerFields[strings.ToLower(inner.Name)] != nil {
				return fmt.Errorf("%s: it looks like an envelope around %.80q; set keys such as %s=$.%.80s.%s",
					start, field.Name, fromKey(inner.Name), field.Name, inner.Name)
			}
		}
		if len(fields) < maxExamples && field.Meaning != format.Declared {
			fields = append(fields, fmt.Sprintf("%.40q", field.Name))
		}
	}
	if len(fields) == 0 {
		return errors.New(start + ": it is empty")
	}
	var columns []string
	for _, def := range t.table.Columns[:min(maxExamples, len(t.table.Columns))] {
		columns = append(columns, def.Name)
	}
	return fmt.Errorf("%s: it looks like the wrong table, with fields such as %s for columns such as %s; "+
		"set clickhouse.table or column.NAME.from", start, strings.Join(fields, ", "), strings.Join(columns, ", "))
}
