package mapping

import (
	"context"
	"errors"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/connectors/transform"
	"millrace/internal/dbname"
)

// RowWriter holds the rows of a set of records, for any number of tables. One goroutine uses it at a time.
type RowWriter struct {
	mapper   *Mapper
	catalog  Catalog
	pipeline *transform.Pipeline
	routes   routeCache

	// targets are the tables that were met since Reset, and rows[i] is the buffer of targets[i].
	targets []*target
	rows    []*column.Rows
	// byName holds the latest target of each table. A table has several once table.evolve has changed it.
	byName map[dbname.Table]*target
	// idle holds the targets from before Reset, whose buffers may be used again.
	idle map[*column.Table]*target

	// meter counts all memory: the pipeline's, and the booked bytes for the column buffers.
	meter  memory.Meter
	booked int
	// growth calls bookNext before the column buffers outgrow what is booked.
	growth column.Growth
	// lastBooking is the number of the last record during which bookNext was called.
	lastBooking uint64
	// reserved counts the bytes that new targets have started with since Reset.
	reserved int

	// panicked is the error of a panic, after which the buffers cannot be trusted.
	panicked error

	stats   RowStats
	ignored ignoredFields

	// The rest is about the record that is being appended. ctx is kept for the pipeline's callback.
	ctx context.Context
	// recordNumber counts the records, from 1.
	recordNumber uint64
	origin       int64
	// emitted counts the rows that have left the pipeline.
	emitted int
}

// NewRowWriter returns an empty RowWriter.
func (m *Mapper) NewRowWriter(catalog Catalog) *RowWriter {
	w := m.newUnconnectedWriter(catalog)
	w.connect(m.transforms, w.writeRow)
	return w
}

func (m *Mapper) newUnconnectedWriter(catalog Catalog) *RowWriter {
	w := &RowWriter{mapper: m, catalog: catalog, routes: newRouteCache(), byName: map[dbname.Table]*target{}}
	w.growth = column.Growth{Check: w.bookNext, Memory: &w.meter}
	return w
}

// connect builds the pipeline that Append runs.
func (w *RowWriter) connect(transforms *transform.Program, emit transform.Emit) {
	config := transform.PipelineConfig{Values: w.newValueDecoder(), Memory: &w.meter, Emit: emit}
	if w.mapper.readsKey() {
		config.Keys = w.mapper.formats.Key.NewDecoder()
	}
	w.pipeline = transforms.NewPipeline(config)
}

// Append adds all of a record's rows, or adds none and returns an error of package fault. The outcome depends
// only on the record, the options and the table, except that a *memory.ShortError says nothing about the record.
// After a panic, Append always returns that, and the rows must not be read. It keeps no reference to rec's bytes.
func (w *RowWriter) Append(ctx context.Context, rec *record.Record, origin int64) error {
	if w.panicked != nil {
		return w.panicked
	}
	err := panics.Guard(func() error { return w.AppendUnguarded(ctx, rec, origin) })
	if err != nil && panics.Is(err) {
		w.panicked = fault.Skippablef("%s offset %d met %w", rec.Partition, rec.Offset, err)
		return w.panicked
	}
	return err
}

// AppendUnguarded is Append for a caller that recovers from a panic itself, once for many records.
func (w *RowWriter) AppendUnguarded(ctx context.Context, rec *record.Record, origin int64) error {
	if len(rec.Value) > record.MaxMessageBytes {
		return fault.Badf("the message has %d bytes, more than the limit of %d MiB",
			len(rec.Value), record.MaxMessageBytes>>20)
	}
	w.ctx = ctx
	w.recordNumber++
	w.origin = origin
	w.emitted = 0
	err := w.pipeline.Run(ctx, rec)
	if err == nil && w.lastBooking == w.recordNumber {
		err = w.bookWritten()
	}
	// A decoder may have reported a lack of memory as a bad value, or have ignored it and tried another reading.
	if short := w.meter.Short(); short != nil {
		err = short
	}
	if err != nil {
		w.undoRecord()
		return w.withTable(err, rec)
	}
	if w.decodedRows() == 0 {
		w.stats.Blank++
	}
	w.stats.Filtered += w.pipeline.Dropped
	return nil
}

// decodedRows counts the rows of the current record so far, with those that the pipeline has dropped.
func (w *RowWriter) decodedRows() int { return w.emitted + w.pipeline.Dropped }

// writeRow receives the rows that leave the pipeline.
func (w *RowWriter) writeRow(row *format.Value) error {
	w.emitted++
	w.pipeline.Row = row
	t := w.routes.lastTarget
	if t == nil || w.routes.lastTopic != w.pipeline.Record.Partition.Topic {
		var err error
		if t, err = w.route(); err != nil {
			return err
		}
	}
	return w.writeTo(t)
}

func (w *RowWriter) writeTo(t *target) error {
	if t.lastRecord != w.recordNumber {
		t.lastRecord = w.recordNumber
		t.undoMark = t.rows.StartMessage()
		w.stats.Split = w.stats.Split || w.decodedRows() > 1
	}
	if err := t.write(&w.pipeline.Scope, w.origin); err != nil {
		return err
	}
	if len(t.unknown) == 0 && len(t.rows.Ignored()) == 0 && len(t.missingColumns) == 0 {
		return nil
	}
	if w.mapper.options.Evolve {
		if defs := w.columnsToAdd(t); len(defs) > 0 {
			return w.evolveTable(t, defs)
		}
	}
	return w.handleUnknownFields(t)
}

// undoRecord removes the rows of the current record from all tables.
func (w *RowWriter) undoRecord() {
	for _, t := range w.targets {
		if t.lastRecord == w.recordNumber {
			t.rows.UndoMessage(t.undoMark)
			t.resetRow()
		}
	}
}

// withTable adds the table to the error of a bad record that names none, if the topic has just one table.
func (w *RowWriter) withTable(err error, rec *record.Record) error {
	bad, ok := errors.AsType[*fault.Error](err)
	if !ok || bad.Kind != fault.BadRecord || bad.Table != "" {
		return err
	}
	name, fixed := w.mapper.Target(rec.Partition.Topic)
	switch {
	case !fixed:
		return err
	case err == error(bad): //nolint:errorlint // only the outermost error can be rebuilt without losing text
		return &fault.Error{Kind: bad.Kind, Table: name.String(), Column: bad.Column, Err: bad.Err}
	}
	return &fault.Error{Kind: bad.Kind, Table: name.String(), Err: err}
}

// Rows returns the rows of each *column.Table that was met. The list only grows, until Reset.
func (w *RowWriter) Rows() []*column.Rows { return w.rows }

// Size counts the bytes of row data.
func (w *RowWriter) Size() int {
	n := 0
	for _, rows := range w.rows {
		n += rows.Size()
	}
	return n
}

// Reset drops the rows and the stats. The writer keeps the buffers of the tables that it last held, but queries the
// Catalog for each table again.
func (w *RowWriter) Reset() {
	w.TakeStats()
	if len(w.targets) > 0 {
		w.idle = make(map[*column.Table]*target, len(w.targets))
	}
	for _, t := range w.targets {
		t.rows.Truncate(0)
		w.idle[t.table] = t
	}
	clear(w.byName)
	w.routes.reset()
	w.targets, w.rows = nil, nil
	w.reserved = 0
}
