package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/joined"
)

// target is one table of a sheet.
type target struct {
	*plan
	rows  *column.Rows
	root  matcher
	known []known
	// strangers counts the rows whose shape found no room in known.
	strangers uint
	// framer is set when the server parses the messages.
	framer *joined.Framer
	// record is the last of the sheet's records that came here; the rows before it end at mark.
	record uint64
	mark   int
	// fed is set once a field of the current row has fed a column.
	fed bool
	// unknown are the current row's fields that feed nothing, and folded those that wait for the
	// end of their object.
	unknown, folded []found
	unsure          bool
	// nested are the current row's fields that may feed further columns, by way of fitter.
	nested []found
	fitter fitter
	// branches holds the columns that name a union's branch, for each shape.
	branches map[*format.Shape][]branchColumn
}

// write adds the row that is in scope, and leaves its unknown fields for the caller.
func (t *target) write(in *scope, shape *format.Shape, origin int64) error {
	if t.framer != nil {
		return t.writeJoined(in.row.S, origin)
	}
	t.fed = t.keepsAll
	if t.protobuf != nil {
		t.fitter.start(in)
	}
	var err error
	switch k := t.recall(shape); {
	case k != nil && k.usable:
		t.fed = t.fed || k.feeds
		if err = t.rows.PutFields(k.columns, in.row); err == nil && k.others != nil {
			err = t.placeOthers(k, in.row)
		}
	case in.row.Kind == format.Object && t.root.columns == nil:
		if err = t.placeFields(&t.root, in.row); err == nil && shape != nil && k == nil {
			t.remember(shape, in.row)
		}
	default:
		_, err = t.place(&t.root, in.row)
	}
	if t.dotted != nil && err == nil {
		err = t.placeBranches(shape, in.row)
	}
	if len(t.nested) > 0 && err == nil {
		err = t.placeNested(in.row)
	}
	if err != nil {
		return err
	}
	if t.separated && bytes.HasSuffix(in.rec.Value, []byte{0}) {
		t.rows.NoteChangedRule() // the first release kept it in the last cell
	}
	if !t.fed && !t.root.leaf() {
		return t.bad("", t.unfed(in.row))
	}
	for i := range t.outside {
		if err := t.writeOutside(in, &t.outside[i]); err != nil {
			return err
		}
	}
	return t.rows.EndRow(origin)
}

func (t *target) writeOutside(in *scope, c *outsideColumn) error {
	v, err := in.find(&c.source)
	if err != nil {
		return t.bad(t.table.Columns[c.column].Name, err)
	}
	if v == nil {
		return nil
	}
	return t.rows.Repeat(c.column, v)
}

// forget drops what is noted about the current row.
func (t *target) forget() {
	clear(t.unknown)
	clear(t.folded)
	t.unknown, t.folded = t.unknown[:0], t.folded[:0]
	t.rows.ForgetIgnored()
	if t.protobuf != nil {
		t.forgetNested()
	}
}

func (t *target) bad(column string, err error) error {
	return &fault.Error{Kind: fault.BadRecord, Table: t.table.Name.String(), Column: column, Err: err}
}

// unfed says what a row looks like, none of whose fields feeds a column.
func (t *target) unfed(row *format.Value) error {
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
	const most = 8
	var names []string
	for field := range row.Children {
		for inner := range field.Children {
			if t.root.folded[strings.ToLower(inner.Name)] != nil {
				return fmt.Errorf("%s: it looks like an envelope around %.80q; set keys such as %s=$.%.80s.%s",
					start, field.Name, fromKey(inner.Name), field.Name, inner.Name)
			}
		}
		if len(names) < most && field.Meaning != format.Declared {
			names = append(names, fmt.Sprintf("%.40q", field.Name))
		}
	}
	if len(names) == 0 {
		return errors.New(start + ": it is empty")
	}
	var columns []string
	for _, def := range t.table.Columns[:min(most, len(t.table.Columns))] {
		columns = append(columns, def.Name)
	}
	return fmt.Errorf("%s: it looks like the wrong table, with fields such as %s for columns such as %s; "+
		"set clickhouse.table or column.NAME.from", start, strings.Join(names, ", "), strings.Join(columns, ", "))
}

// derived reports whether a field is named like a column that is never sent.
func (t *target) derived(f found) bool {
	return f.in == &t.root && slices.Contains(t.table.Derived, f.name)
}
