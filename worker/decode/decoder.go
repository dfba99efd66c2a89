// Package decode turns fetched chunks of Kafka records into rows and dead letters, within a limit on memory.
//
// A Decoder writes rows into a Buffer, which a Pool reuses, and describes them as segments: runs of offsets of
// one partition. Package task makes batches of segments, and encodes each table's RowSet as a block.
package decode

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/worker/scan"
)

// Config is what stays the same for all the chunks of a decoder.
type Config struct {
	Mapper  *mapping.Mapper
	Catalog Catalog
	// Connector and Task are written into dead letters.
	Connector string
	Task      int
	// Repeats is shared by all decoders of a task.
	Repeats *RepeatCache
}

// Decoder turns chunks into segments of one buffer. Only one goroutine may use it.
type Decoder struct {
	config Config
	buffer *Buffer
	// scratch takes rows that are not to be sent. It is made when it is first needed.
	scratch *Buffer
	// memory is what its buffers may take, and source reads Kafka within that memory.
	memory memory.Source
	source scan.Source
	// records counts the records that it has begun to decode, and offset is the offset of the last one.
	records int
	offset  int64
	// startRows, for each table, and startBytes are what the buffer held when the current segment began.
	startRows  []int
	startBytes int
}

// New returns a decoder for records that have just been fetched. It writes a buffer from a pool, or a new one of
// its own if buffer is nil. Limit must be called before Decode.
func New(config Config, buffer *Buffer) *Decoder {
	if buffer == nil {
		buffer = newBuffer(config.Mapper, config.Catalog)
	}
	buffer.fetched = time.Now()
	return &Decoder{config: config, buffer: buffer}
}

// Limit makes the decoder take its memory from m. It uses source when a replay must read earlier dead letters.
func (d *Decoder) Limit(m memory.Source, source scan.Source) {
	d.memory = m
	d.source = source
	d.buffer.writer.Limit(m, int(d.buffer.charged)-d.buffer.deadLetterBytes)
}

// Unlimit gives back what the buffer took under Limit. Pool.Put does that too.
func (d *Decoder) Unlimit() { d.buffer.writer.Unlimit() }

// NoteChangedRules makes the segments' stats say whether an earlier release could have given other rows.
func (d *Decoder) NoteChangedRules() { d.buffer.writer.NoteChangedRules() }

// Buffer returns the buffer that it writes.
func (d *Decoder) Buffer() *Buffer { return d.buffer }

// Records counts the records that it has begun to decode.
func (d *Decoder) Records() int { return d.records }

// Decode returns at least one segment. Either they cover the chunk, or the last has an Err. After a panic the
// buffer is broken, and the only segment is empty.
func (d *Decoder) Decode(ctx context.Context, chunk kafka.Chunk, rules Rules) (segments Segments) {
	if replay := rules.Replay; replay != nil {
		var err error
		rules.repeats, err = d.config.Repeats.find(ctx, d.source, chunk, d.config.Connector, replay.Until)
		if memory.IsShort(err) {
			return d.Fail(chunk, OutOfMemoryBefore(chunk.From, err))
		}
		if err != nil {
			return d.Fail(chunk, Unskippable(err))
		}
	}
	d.offset = chunk.From
	err := panics.Guard(func() error {
		segments = d.decodeRecords(ctx, chunk, rules)
		return nil
	})
	if err != nil {
		d.buffer.broken.Store(true)
		return d.Fail(chunk, panicAt(chunk.Partition, d.offset, err))
	}
	return segments
}

// Fail returns one empty segment, which stops with an error at the start of a chunk.
func (d *Decoder) Fail(chunk kafka.Chunk, err error) Segments {
	next := chunk.Next
	next.Offset = chunk.From
	return Segments{{Partition: chunk.Partition, From: chunk.From, Next: next, Buffer: d.buffer, Err: err}}
}

func (d *Decoder) decodeRecords(ctx context.Context, chunk kafka.Chunk, rules Rules) Segments {
	var segments Segments
	s := d.beginSegment(chunk, chunk.From)
	end := chunk.Next.Offset
	recordsBefore := d.records
	inSegment := 0
	// Counting rows walks all tables, so it is done only once in stride records. stride is a power of two.
	stride := 1 << bits.Len(uint(rules.MaxRows/128))
	for rec := range chunk.Records {
		if s.Err != nil {
			// The format is unconfirmed. If a later record fits it, the format is right and the earlier record bad.
			if d.fits(ctx, rec) {
				s.Err = errFitsLater
				break
			}
			continue
		}
		var loadedInto string
		if rules.Replay != nil {
			dead, _ := deadletter.Parse(rec)
			loadedInto = dead.LoadedInto
		}
		if inSegment > 0 {
			rowsFull := inSegment&(stride-1) == 0 && d.segmentRows()+stride > rules.MaxRows
			isFull := rowsFull || s.BytesRead >= rules.MaxBytes || len(s.DeadLetters) >= maxSegmentDeadLetters
			if isFull || loadedInto != s.LoadedInto {
				segments = append(segments, d.endSegment(s, chunk, rec.Offset, &rules))
				s = d.beginSegment(chunk, rec.Offset)
				inSegment = 0
			}
		}
		if inSegment == 0 {
			s.FirstMillis = rec.Millis
			s.LoadedInto = loadedInto
		}
		inSegment++
		s.BytesRead += len(rec.Value)
		d.records++
		d.offset = rec.Offset
		err := d.addRecord(ctx, s, rec, &rules)
		if err == nil {
			continue
		}
		if memory.IsShort(err) {
			err = &MemoryError{error: err, Offset: rec.Offset, Size: rec.Size(), First: d.records == recordsBefore+1}
		}
		s.Err = err
		end = rec.Offset
		if _, unconfirmed := errors.AsType[*format.UnconfirmedError](err); !unconfirmed {
			break
		}
	}
	return append(segments, d.endSegment(s, chunk, end, &rules))
}

func (d *Decoder) beginSegment(chunk kafka.Chunk, from int64) *Segment {
	d.startBytes = d.buffer.writer.Size()
	d.startRows = d.startRows[:0]
	for _, rows := range d.buffer.writer.Rows() {
		d.startRows = append(d.startRows, rows.Len())
	}
	return &Segment{Partition: chunk.Partition, From: from, Buffer: d.buffer, Fetched: d.buffer.fetched}
}

// startRow returns where the current segment begins in the buffer's table with an index.
func (d *Decoder) startRow(table int) int {
	if table < len(d.startRows) {
		return d.startRows[table]
	}
	return 0
}

// segmentRows counts the rows of the current segment.
func (d *Decoder) segmentRows() (n int) {
	for i, rows := range d.buffer.writer.Rows() {
		n += rows.Len() - d.startRow(i)
	}
	return n
}

func (d *Decoder) endSegment(s *Segment, chunk kafka.Chunk, to int64, rules *Rules) *Segment {
	writer := d.buffer.writer
	s.Next = chunk.Next
	s.Next.Offset = to
	s.Stats = writer.TakeStats()
	s.Rows = d.segmentRows()
	s.Bytes = writer.Size() - d.startBytes
	for _, dead := range s.DeadLetters {
		s.Bytes += dead.Record.Size()
	}
	schemaMatters := s.Stats.SchemaSensitive || s.HasDeadLetters() || s.Err != nil
	target, fixed := d.config.Mapper.Target(chunk.Partition.Topic)
	anyTable := rules.Replay != nil || !fixed
	for i, rows := range writer.Rows() {
		if rows.Len() > d.startRow(i) {
			s.Spans = append(s.Spans, column.Span{Rows: rows, From: d.startRow(i), To: rows.Len()})
		}
		if schemaMatters && (anyTable || rows.Table().Name == target) {
			s.SchemasUsed = append(s.SchemasUsed, rows.Table())
		}
	}
	return s
}
