// Package format defines what every message format produces: rows, each a tree of typed values. The formats
// themselves are in its subpackages, and package formats has the table of them.
//
// # Writing a format
//
// A format knows nothing of tables. It turns a message into rows, each a tree of typed values, and
// hands them to a [Builder]:
//
//	row, err := out.Open("", format.Object)
//	err = out.Add("id", format.OfInt(7))
//	tags, err := out.Open("tags", format.Array)
//	err = out.Add("", format.OfText(tag))
//	out.Close(tags)
//	out.Close(row)
//	err = out.EndRow()
//
// Records, maps and tuples are all Objects, and a union is the value of its branch. A field that
// is absent is simply not added. The tree is one reused slice whose text points into the message,
// so building it allocates nothing. EndRow passes it on to paths, filters, routing and the column
// writers, which therefore work alike for every format and hold all the range checks.
//
// A format with a schema also sets [Builder.Schema], from which tables are created and extended.
// An envelope is a Decoder that gives another Decoder a Builder of its own, and copies what it
// finds there.
package format

import (
	"context"

	"millrace/connectors/record"
)

// Format makes decoders. It is safe for concurrent use and holds what they share, such as schemas.
type Format interface {
	NewDecoder() Decoder
}

// Decoder reads messages, on one goroutine at a time.
type Decoder interface {
	// Decode emits the rows of rec.Value, which is nil for a tombstone; a message without rows
	// counts as blank. It returns the errors of out as they are, and marks its own with package
	// fault. After an error, the rows that it has already emitted are undone. It keeps no reference
	// to rec's bytes.
	Decode(ctx context.Context, rec *record.Record, out *Builder) error
}

// Fixed is a Format whose config names every field that a row can have.
type Fixed interface {
	// FieldNames returns the top-level fields, or nil if they are not known.
	FieldNames() []string
}

// Column is the column that a schema suggests for one of its top-level fields.
type Column struct {
	Name string
	// Type is a ClickHouse type that holds every value of the field.
	Type string
}

// Names returns the names of the given columns.
func Names(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}
