// Package column turns decoded values into the body of a ClickHouse INSERT. It imports no driver.
//
//   - Compile makes a Schema of a Table. Each column gets a colType, whose put function checks and encodes a value
//     (parse.go, and a file for each group of types).
//   - Rows holds a buffer for each column, and takes values one row at a time (rows.go, buffer.go).
//   - Encode makes a Body of a set of rows, in the Native format if it can, and otherwise in RowBinary (encode.go).
//   - Body.Sorted reorders a Native block by the table's sorting key while it is sent (sorted.go, sorter.go).
//
// These are the hottest loops in Millrace. After a change, check with -gcflags=-m that what was inlined still is.
package column

import (
	"errors"
	"time"

	"millrace/internal/dbname"
)

// ErrNoTable is in the chain of every error that says a table does not exist.
var ErrNoTable = errors.New("no such table")

// Table is what a decoder must know of a target table. It never changes: an altered table is a new Table, so two
// pointers are equal only if rows written for one are valid for the other.
type Table struct {
	Name dbname.Table
	// Columns lists the columns that an insert may name, in the table's order.
	Columns []Def
	// Derived names the MATERIALIZED and ALIAS columns, which are never sent.
	Derived []string
	// Zone is the server's time zone, for columns that name none.
	Zone *time.Location
	// BasicTimes says that the server reads a time in a JSON value with date_time_input_format=basic.
	BasicTimes bool
	// WideTimes says that a DateTime64 holds the years 0 to 9999, and not only 1900 to 2299.
	WideTimes bool
}

// Def describes one column.
type Def struct {
	Name string
	// Type is the type as the server spells it.
	Type    string
	Default Default
	// Constant is the RowBinary encoding of a DefaultConstant.
	Constant []byte
	// InPartitionKeyOrTTL is set when the partition key or a TTL reads the column.
	InPartitionKeyOrTTL bool
	// KeyColumnsDerived names the columns in the partition key or a TTL whose DEFAULT is computed from this one alone.
	KeyColumnsDerived []string
	// Role is set for a column of a suggested table that keeps the latest row of each key.
	Role Role
}

// Role is a column's part in a ReplacingMergeTree.
type Role int

// The roles.
const (
	RoleKey Role = iota + 1
	RoleVersion
	RoleDeleted
)

// Default says what a row that lacks a value gets.
type Default int

const (
	// DefaultZero is the type's zero.
	DefaultZero Default = iota
	// DefaultConstant is Def.Constant.
	DefaultConstant
	// DefaultComputed is an expression that only the server can work out.
	DefaultComputed
	// DefaultBatchTime is the batch's time, in place of a now() that would differ in a resend.
	DefaultBatchTime
)

// Body is one encoded block: the payload of one INSERT.
type Body struct {
	// Format is the name of a ClickHouse input format.
	Format string
	// Columns are the columns that the payload holds, in order.
	Columns []Def
	Rows    int
	// Parts, one after another, are the payload. They may alias the column buffers.
	Parts [][]byte
	// Row, unless it is nil, encodes one of the rows as a block of its own.
	Row func(index int) Body

	// block is nil unless the format is Native. leading counts the Parts that come before it.
	block   *block
	leading int
}

// After returns the body with the given bytes before its payload.
func (b Body) After(lead []byte) Body {
	b.Parts = append([][]byte{lead}, b.Parts...)
	b.leading++
	return b
}

// Size counts the bytes of the payload.
func (b Body) Size() (n int) {
	for _, part := range b.Parts {
		n += len(part)
	}
	return n
}
