package decode

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
)

// Catalog knows the tables that records are decoded for; *clickhouse.Client is one.
type Catalog interface {
	mapping.Catalog
	// Inspect returns a table's state as it was at some time after since.
	Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error)
}

// Buffer is a set of column buffers that the segments of many partitions share. It is written until it is
// closed, then only read, and reused once all its segments are released.
type Buffer struct {
	writer *mapping.RowWriter
	// fetched is when the records that are being decoded were fetched.
	fetched time.Time
	// deadLetterBytes is the memory that its segments' dead letters take.
	deadLetterBytes int
	broken          atomic.Bool

	// The pool's lock guards the other fields.

	// writing is set from Take to Put. A closed buffer takes no further fetch.
	writing, closed bool
	// segments counts those that have not been released.
	segments int
	// charged is the memory that the pool has counted for it in the budget.
	charged    int64
	spareSince time.Time
}

func newBuffer(mapper *mapping.Mapper, catalog Catalog) *Buffer {
	b := &Buffer{}
	b.writer = mapper.NewRowWriter(bufferCatalog{Catalog: catalog, buffer: b})
	return b
}

// Broken reports whether there was a panic while the buffer was written. None of its rows may be sent then.
func (b *Buffer) Broken() bool { return b.broken.Load() }

// DeadLetterMemory is the memory that a dead letter takes for a record of the given size. A large one is copied
// three more times on its way to Kafka. Small ones are produced in small groups, so their copies do not add up.
func DeadLetterMemory(size int) int {
	const overhead, large = 768, 256 << 10
	if size > large {
		return 4 * size
	}
	return size + overhead
}

// reserveDeadLetter counts a dead letter against the buffer's memory limit.
func (b *Buffer) reserveDeadLetter(recordSize int) error {
	bytes := DeadLetterMemory(recordSize)
	if err := b.writer.Hold(bytes); err != nil {
		return err
	}
	b.deadLetterBytes += bytes
	return nil
}

// bufferCatalog reports a table as missing only if it was still missing after the record that needs it was
// fetched. Otherwise a cached answer could reject a record that was produced just after CREATE TABLE.
type bufferCatalog struct {
	Catalog
	buffer *Buffer
}

func (c bufferCatalog) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	table, err := c.Catalog.Table(ctx, name)
	if errors.Is(err, column.ErrNoTable) {
		var state clickhouse.TableState
		state, err = c.Inspect(ctx, name, c.buffer.fetched)
		table = state.Table
	}
	if err != nil && !errors.Is(err, column.ErrNoTable) {
		return nil, Unskippable(err)
	}
	return table, err
}
