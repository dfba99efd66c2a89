package mapping

import (
	"millrace/connectors/format/formats"
	"millrace/internal/dbname"
)

// Options are the config keys that decide what becomes of a record.
type Options struct {
	// Database is clickhouse.database, and Table is the template in clickhouse.table.
	Database, Table string
	// TableMap is clickhouse.table.map, by topic.
	TableMap map[string]dbname.Table
	Format   string
	// From, Layout and Overflow hold column.NAME.from, column.NAME.format and column.NAME.overflow, by NAME.
	From, Layout, Overflow map[string]string
	// RejectUnknown is fields.unknown=reject. Create and Evolve are table.create and table.evolve.
	RejectUnknown, Create, Evolve bool
	Filter, Envelope              string
	// Reshape, ReshapeIf and Renames hold reshape.N, reshape.N.if and topic.rename.N, by N.
	Reshape, ReshapeIf, Renames map[int]string
	// TopicSplit, unless empty, is the text between a database and a table in a topic's name.
	TopicSplit string
	// PlainNames is record.columns=plain, with which names such as _topic are ordinary columns.
	PlainNames bool
	FormatOptions
}

// FormatOptions is the name under which Options embeds the keys of the format.
type FormatOptions = formats.Options

func fromKey(column string) string     { return "column." + column + ".from" }
func layoutKey(column string) string   { return "column." + column + ".format" }
func overflowKey(column string) string { return "column." + column + ".overflow" }
