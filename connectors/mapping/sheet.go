package mapping

import (
	"context"
	"errors"
	"fmt"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/dbname"
)

// RowWriter holds the rows of some records, for any number of tables. One goroutine uses it at a time.
type RowWriter struct {
	mapper           *Mapper
	catalog          Catalog
	values, keys     format.Decoder
	valueOut, keyOut format.Builder
	filter           *filterRun
	reshaper         reshaper

	// targets and rows run in parallel. byName holds the latest target of each table, and idle
	// those from before Reset, whose buffers may serve again.
	targets []*target
	rows    []*column.Rows
	byName  map[dbname.Table]*target
	idle    map[*column.Table]*target
	// reserved counts the bytes that new targets have started with since Reset.
	reserved int
	// byTopic holds the target of each topic that has just one; that of topic is also in current.
	byTopic map[string]*target
	topic   string
	current *target
	// routed holds each topic whose messages choose their tables. The latest is also in choosing.
	routed   map[string]*choices
	choosing *choices
	name     []byte

	// meter counts the builders' memory, and booked bytes for the column buffers, which growth watches.
	meter  memory.Meter
	growth column.Growth
	booked int
	// measured is the last record during which the buffers were measured.
	measured uint64
	// broken is the panic after which the buffers cannot be trusted.
	broken error

	tally    RowStats
	counted  []*field
	inTuples map[column.Ignored]*field

	// The rest is about the record that is being appended, which has the number in records.
	ctx context.Context // for the builders' callbacks, during one Append
	scope
	keyRecord record.Record
	records   uint64
	origin    int64
	// seen counts its rows, and filtered those that were dropped.
	seen, filtered int
	valueDecoded   bool
}

// NewRowWriter returns an empty sheet.
func (m *Mapper) NewRowWriter(catalog Catalog) *RowWriter {
	s := &RowWriter{mapper: m, catalog: catalog, byName: map[dbname.Table]*target{}, byTopic: map[string]*target{}}
	s.routed = map[string]*choices{}
	if len(m.edits) > 0 {
		s.reshaper = newReshaper(m.edits)
	}
	s.values, s.valueOut.Row = s.newDecoder(), s.addRow
	if m.filter != nil {
		s.filter = m.filter.newRun()
	}
	if m.readsKey {
		s.keys, s.keyOut.Row = m.key.NewDecoder(), s.withKey
	}
	s.connectMeter()
	return s
}

// Append adds all of a record's rows, or none and an error of package fault. The outcome depends only
// on the record, the options and the table, unless it is a *memory.ShortError, which leaves it open.
// After a panic, Append returns that for ever, and the rows must not be read. It keeps no reference to
// rec's bytes.
func (s *RowWriter) Append(ctx context.Context, rec *record.Record, origin int64) error {
	if s.broken != nil {
		return s.broken
	}
	err := panics.Guard(func() error { return s.AppendUnguarded(ctx, rec, origin) })
	if err != nil && panics.Is(err) {
		s.broken = fault.Skippablef("%s offset %d met %w", rec.Partition, rec.Offset, err)
		return s.broken
	}
	return err
}

// AppendUnguarded is Append for a caller that recovers from a panic itself, once for many records.
func (s *RowWriter) AppendUnguarded(ctx context.Context, rec *record.Record, origin int64) error {
	if len(rec.Value) > record.MaxMessageBytes {
		return fault.Badf("the message has %d bytes, more than the limit of %d MiB", len(rec.Value), record.MaxMessageBytes>>20)
	}
	s.records++
	s.ctx, s.rec, s.origin, s.seen, s.filtered = ctx, rec, origin, 0, 0
	var err error
	if s.keys == nil {
		err = s.values.Decode(ctx, rec, &s.valueOut)
	} else {
		err = s.decodeBoth()
	}
	if err != nil {
		s.valueOut.Reset()
	}
	s.valueOut.Trim()
	if s.reshaper.edits != nil {
		s.reshaper.forget()
	}
	if s.made.Cap() > 0 {
		s.made.Reset()
		s.made.Trim()
	}
	if s.measured == s.records && err == nil {
		err = s.bookWritten()
	}
	// A decoder may have taken a lack of memory for a bad value, or tried another reading.
	if short := s.meter.Short(); short != nil {
		err = short
	}
	switch {
	case err != nil:
		err = s.undo(err)
	case s.seen == 0:
		s.tally.Blank++
	default:
		s.tally.Filtered += s.filtered
	}
	s.rec = nil
	return err
}

// decodeBoth decodes the value while the key's row is valid: in its callback.
func (s *RowWriter) decodeBoth() error {
	s.keyRecord, s.valueDecoded = *s.rec, false
	s.keyRecord.Value = s.rec.Key
	err := s.keys.Decode(s.ctx, &s.keyRecord, &s.keyOut)
	s.keyOut.Reset()
	s.keyOut.Trim()
	if s.keyRecord = (record.Record{}); s.valueDecoded || err != nil && fault.KindOf(err) != fault.BadRecord {
		return err
	}
	if err != nil {
		s.keyErr = fmt.Errorf("in the key: %w", err)
	}
	return s.withKey(nil)
}

func (s *RowWriter) withKey(key *format.Value) error {
	if s.valueDecoded {
		return fault.Badf("the key holds more than one row")
	}
	s.key, s.valueDecoded = key, true
	err := s.values.Decode(s.ctx, s.rec, &s.valueOut)
	s.key, s.keyErr = nil, nil
	return err
}

func (s *RowWriter) addRow(row *format.Value) error {
	s.seen++
	s.row = row
	if s.filter != nil {
		if keep, err := s.filter.keeps(&s.scope); !keep {
			s.filtered++
			return err
		}
	}
	if s.reshaper.edits != nil {
		if left, err := s.reshape(); !left {
			s.filtered++
			return err
		}
	}
	t := s.current
	if t == nil || s.topic != s.rec.Partition.Topic {
		var err error
		if t, err = s.route(); err != nil {
			return err
		}
	}
	return s.addTo(t)
}

func (s *RowWriter) addTo(t *target) error {
	if t.record != s.records {
		t.record, t.mark = s.records, t.rows.StartMessage()
		s.tally.Split = s.tally.Split || s.seen > 1
	}
	if err := t.write(&s.scope, s.valueOut.Shape, s.origin); err != nil {
		return err
	}
	if len(t.unknown) == 0 && len(t.rows.Ignored()) == 0 && len(t.lacking) == 0 {
		return nil
	}
	if s.mapper.options.Evolve {
		if defs := s.newColumns(t); len(defs) > 0 {
			return s.evolve(t, defs)
		}
	}
	return s.settleUnknown(t)
}

// undo cuts the record's rows off again, and tells a bad record where it was headed.
func (s *RowWriter) undo(err error) error {
	for _, t := range s.targets {
		if t.record == s.records {
			t.rows.UndoMessage(t.mark)
			t.forget()
		}
	}
	if e, ok := errors.AsType[*fault.Error](err); ok && e.Kind == fault.BadRecord && e.Table == "" {
		if name, ok := s.mapper.Target(s.rec.Partition.Topic); ok {
			if err == error(e) { //nolint:errorlint // only the outermost can be rebuilt without losing text
				return &fault.Error{Kind: e.Kind, Table: name.String(), Column: e.Column, Err: e.Err}
			}
			return &fault.Error{Kind: e.Kind, Table: name.String(), Err: err}
		}
	}
	return err
}

// Rows returns the rows of each *Table that was met. The list only grows, until Reset.
func (s *RowWriter) Rows() []*column.Rows { return s.rows }

// Size counts the bytes of row data.
func (s *RowWriter) Size() int {
	n := 0
	for _, rows := range s.rows {
		n += rows.Size()
	}
	return n
}

// NoteSize has new sheets start with as much room as this one uses.
func (s *RowWriter) NoteSize() {
	for _, rows := range s.rows {
		rows.NoteSize()
	}
	s.mapper.usualSize.Store(int64(s.Size()))
}

// Reset empties the sheet and its tally. It keeps the buffers of the tables that it last held, and
// asks the Catalog for each table again.
func (s *RowWriter) Reset() {
	s.TakeStats()
	if len(s.targets) > 0 {
		s.idle = make(map[*column.Table]*target, len(s.targets))
	}
	for _, t := range s.targets {
		t.rows.Cut(0)
		s.idle[t.table] = t
	}
	clear(s.byName)
	s.forgetRoutes()
	s.targets, s.rows, s.reserved = nil, nil, 0
}
