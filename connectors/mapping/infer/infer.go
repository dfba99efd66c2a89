// Package infer works out the columns that rows need: for the table that preview suggests, for table.create,
// and for the columns that table.evolve adds. A column has the type that the message's schema gives to its field
// or, without a schema, a type that holds all the values that were seen.
package infer

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

const (
	// MaxColumns bounds the columns of a table that is created or extended from messages.
	MaxColumns = 1000
	// MaxNameBytes bounds the name of a column or a table that comes from a message.
	MaxNameBytes = 200
)

// Config is the part of a connector's config that decides which columns its rows need.
type Config struct {
	Sources transform.ColumnSources
	// Layouts holds column.NAME.format, by NAME. Such a column holds a time.
	Layouts map[string]column.Layout
	// WholeMessage is set if a row is the message's bytes, and has no fields.
	WholeMessage bool
}

// reservedNames are the names that ClickHouse refuses, or that would hide one of its virtual columns.
var reservedNames = []string{
	"_row_exists", "_block_number", "_block_offset", "_part", "_part_offset", "_partition_id", "_table", "_database",
}

// IsUsableName reports whether text from a message may name a table or a column.
func IsUsableName(name []byte) bool {
	return len(name) > 0 && len(name) <= MaxNameBytes && utf8.Valid(name) && !bytes.ContainsFunc(name, unicode.IsControl)
}

// getsColumn reports whether a top-level field may get a column of its name.
func (c Config) getsColumn(field string) bool {
	_, hasOtherSource := c.Sources.Of(field)
	return !hasOtherSource && IsUsableName([]byte(field)) && !slices.Contains(reservedNames, field)
}

func (c Config) hasLayout(name string) bool {
	_, ok := c.Layouts[name]
	return ok
}

// schemaType returns the type that a schema gives to a source, or "" if the source is not a top-level field of the
// schema.
func schemaType(schema []format.Column, src transform.Source) string {
	if src.Part != transform.RowPath || len(src.Path) != 1 {
		return ""
	}
	for _, c := range schema {
		if c.Name == src.Path[0].Name {
			return c.Type
		}
	}
	return ""
}

// newDef returns a column. An array with a dot in its name is stored as text, because the server would take it for
// a member of a Nested column, and demand the same length of all such members.
func newDef(name, typeName string) column.Def {
	if strings.Contains(name, ".") && strings.HasPrefix(typeName, "Array(") {
		typeName = "Nullable(String)"
	}
	return column.Def{Name: name, Type: typeName}
}
