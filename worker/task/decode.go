package task

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// maxLetters bounds the bad records of a batch, whose offsets the journal must hold.
const maxLetters = 10_000

var errRuledEarlier = fault.Badf("ClickHouse refused the record, or it was skipped by order, before its task restarted")

var errFitsLater = errors.New("a record does not fit the format, but a later one does, so it is read again")

// piece is the offsets [from, next.Offset) of one partition, decoded. Batches are made of whole pieces.
type piece struct {
	partition topic.Partition
	from      int64
	next      topic.Position
	// stop is the fault of the record at next, if decoding ended there.
	stop error
	// alone is set if it took so much memory that only a batch of its own is sure to be rebuilt.
	alone bool

	sheet   *sheet
	spans   []column.Span
	letters []letter
	tally   mapping.RowStats
	// judges are the tables that ruled on its records, if a newer one might rule otherwise.
	judges []*column.Table

	rows, bytes int
	// read counts the bytes of its records, and millis is the time of the first.
	read    int
	millis  int64
	fetched time.Time
}

// letter is a dead letter, with its record's offset in the partition that was read.
type letter struct {
	kafka.FailedRecord
	offset int64
	// ruled is set if the record was bad before this decoding.
	ruled bool
}

// rules say how to decode one chunk.
type rules struct {
	tolerant bool
	resets   int
	// bad are the offsets that were ruled bad, and causes what is known of why.
	bad    []int64
	causes map[int64]ruling
	// refused is a record to stop at, or nil.
	refused *blocked
	// rows and bytes bound a piece, give or take a record.
	rows, bytes int
	// replay is set for a chunk of dead letters, and repeats holds the offsets to leave out.
	replay  bool
	repeats map[int64]bool
	ledger  coordinator.Ledger
}

// decoder turns chunks into pieces of one sheet.
type decoder struct {
	sheet     *sheet
	mapper    *mapping.Mapper
	sink      Sink
	connector string
	task      int
	// memory is what its sheets may take, and source is Kafka within that memory.
	memory memory.Source
	source scan.Source
	// records counts those that it has begun, and offset is that of the last.
	records int
	offset  int64
	// scratch takes rows that are not to be sent.
	scratch *sheet
	// marks and size are what the sheet held when the open piece began.
	marks []int
	size  int
}

// limit bounds the decoder's memory.
func (d *decoder) limit(m memory.Source, source scan.Source) {
	d.memory, d.source = m, source
	d.sheet.Limit(m, int(d.sheet.charged)-d.sheet.letters)
}

// decode returns at least one piece. They cover the chunk, or else the last has a stop. After a panic
// the sheet is broken, and the one piece covers nothing.
func (d *decoder) decode(ctx context.Context, chunk kafka.Chunk, r rules) (pieces []*piece) {
	d.offset = chunk.From
	err := panics.Guard(func() error {
		pieces = d.decodeRecords(ctx, chunk, r)
		return nil
	})
	if err != nil {
		d.sheet.broken.Store(true)
		return d.stopAt(chunk, panicAt(chunk.Partition, d.offset, err))
	}
	return pieces
}

// stopAt returns a piece that stops at the start of a chunk.
func (d *decoder) stopAt(chunk kafka.Chunk, stop error) []*piece {
	next := chunk.Next
	next.Offset = chunk.From
	return []*piece{{partition: chunk.Partition, from: chunk.From, next: next, sheet: d.sheet, stop: stop}}
}

func (d *decoder) decodeRecords(ctx context.Context, chunk kafka.Chunk, r rules) []*piece {
	var pieces []*piece
	before := d.records
	p := d.open(chunk, chunk.From)
	next, records, stride := chunk.Next, 0, 1<<bits.Len(uint(r.rows/128))
	for rec := range chunk.Records {
		if p.stop != nil {
			if d.fits(ctx, rec) {
				p.stop = errFitsLater
				break
			}
			continue
		}
		// Counting rows walks the tables, so it is done only now and then.
		if records > 0 && (records&(stride-1) == 0 && d.rows() >= r.rows-stride+1 || p.read >= r.bytes || len(p.letters) >= maxLetters/10) {
			pieces = append(pieces, d.close(p, chunk, rec.Offset, r))
			p, records = d.open(chunk, rec.Offset), 0
		}
		if records++; records == 1 {
			p.millis = rec.Millis
		}
		p.read += len(rec.Value)
		d.records++
		d.offset = rec.Offset
		if p.stop = d.add(ctx, p, rec, &r); p.stop != nil {
			if lacksMemory(p.stop) {
				p.stop = &shortage{p.stop, rec.Offset, rec.Size(), d.records == before+1}
			}
			next.Offset = rec.Offset
			// A later record may show that the format is right, and this one is only bad.
			if _, unproven := errors.AsType[*format.UnprovenError](p.stop); !unproven {
				break
			}
		}
	}
	return append(pieces, d.close(p, chunk, next.Offset, r))
}

// add puts a record into the piece as rows or as a dead letter, or returns why it can do neither.
func (d *decoder) add(ctx context.Context, p *piece, rec *record.Record, r *rules) (err error) {
	offset, attempt, resets := rec.Offset, 0, r.resets
	if r.replay {
		dead, ok := kafka.ParseDeadLetter(rec)
		if !ok || dead.Connector != d.connector || r.repeats[offset] ||
			r.ledger.Rereads(dead.Record.Partition, dead.Record.Offset, dead.Resets) {
			return nil
		}
		rec, attempt, resets = &dead.Record, dead.Attempt+1, dead.Resets
	}
	for len(r.bad) > 0 && r.bad[0] < offset {
		r.bad = r.bad[1:]
	}
	ruled := len(r.bad) > 0 && r.bad[0] == offset
	switch {
	case ruled && r.causes[offset].sent:
		return nil
	case ruled:
		err = d.cause(ctx, rec, r.causes[offset].cause)
	case r.refused != nil && r.refused.offset == offset:
		return r.refused.cause
	default:
		err = d.sheet.AppendUnguarded(ctx, rec, offset)
		if err != nil && r.replay {
			err = format.AsProven(err) // a dead letter says nothing of its topic
		}
		if err == nil || !r.tolerant || fault.KindOf(err) != fault.BadRecord {
			return err
		}
	}
	if err := d.sheet.holdLetter(rec.Size()); err != nil {
		return err
	}
	dead := kafka.FailedRecord{Record: rec.Clone(), Connector: d.connector, Task: d.task, Attempt: attempt, Resets: resets, Err: err}
	p.letters = append(p.letters, letter{dead, offset, ruled})
	return nil
}

// cause says why a record was ruled bad. The journal does not, so after a takeover it is found again.
func (d *decoder) cause(ctx context.Context, rec *record.Record, known error) error {
	if known != nil {
		return known
	}
	if err := d.try(ctx, rec); fault.KindOf(err) == fault.BadRecord {
		return err
	}
	return errRuledEarlier
}

func (d *decoder) fits(ctx context.Context, rec *record.Record) bool {
	return len(rec.Value) > 0 && d.try(ctx, rec) == nil
}

// try decodes a record whose rows are not to be sent.
func (d *decoder) try(ctx context.Context, rec *record.Record) error {
	if d.scratch == nil {
		d.scratch = newSheet(d.mapper, d.sink)
	}
	d.scratch.Limit(d.memory, 0)
	err := format.AsProven(d.scratch.Append(ctx, rec, 0))
	d.scratch.Unlimit()
	if err != nil && fault.KindOf(err) != fault.BadRecord || d.scratch.Cap() > sheetBytes {
		d.scratch = nil // It is broken, or too large to go uncounted.
	}
	return err
}

func (d *decoder) open(chunk kafka.Chunk, from int64) *piece {
	d.marks, d.size = d.marks[:0], d.sheet.Size()
	for _, rows := range d.sheet.Rows() {
		d.marks = append(d.marks, rows.Len())
	}
	return &piece{partition: chunk.Partition, from: from, sheet: d.sheet, fetched: d.sheet.fetched}
}

func (d *decoder) mark(i int) int {
	if i < len(d.marks) {
		return d.marks[i]
	}
	return 0
}

func (d *decoder) rows() (n int) {
	for i, rows := range d.sheet.Rows() {
		n += rows.Len() - d.mark(i)
	}
	return n
}

func (d *decoder) close(p *piece, chunk kafka.Chunk, to int64, r rules) *piece {
	p.next, p.tally = chunk.Next, d.sheet.TakeStats()
	p.next.Offset = to
	p.rows, p.bytes = d.rows(), d.sheet.Size()-d.size
	for _, l := range p.letters {
		p.bytes += l.Record.Size()
	}
	unsure := p.tally.SchemaSensitive || len(p.letters) > 0 || p.stop != nil
	target, fixed := d.mapper.Target(chunk.Partition.Topic)
	for i, rows := range d.sheet.Rows() {
		if rows.Len() > d.mark(i) {
			p.spans = append(p.spans, column.Span{Rows: rows, From: d.mark(i), To: rows.Len()})
		}
		if unsure && (r.replay || !fixed || rows.Table().Name == target) {
			p.judges = append(p.judges, rows.Table())
		}
	}
	return p
}
