package decode

import (
	"context"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/record"
)

const (
	// MaxDeadLetters limits the bad records of a batch, since the journal must hold their offsets.
	MaxDeadLetters = 10_000
	// maxSegmentDeadLetters is well below that, since a batch takes only whole segments.
	maxSegmentDeadLetters = MaxDeadLetters / 10
)

// Rules say how to decode one chunk.
type Rules struct {
	// Tolerant makes a dead letter of a bad record. Otherwise decoding stops there.
	Tolerant bool
	// Resets is the ledger's count of offset resets, which dead letters carry.
	Resets int
	// BadOffsets are, in order, those that have been marked bad. BadRecords has what is known about them.
	BadOffsets []int64
	BadRecords map[int64]BadRecord
	// If StopErr is set, decoding stops with it at the record at StopOffset, without trying that record.
	StopOffset int64
	StopErr    error
	// MaxRows and MaxBytes limit a segment, give or take a record.
	MaxRows, MaxBytes int
	// Replay is set for a chunk of the dead-letter topic.
	Replay *Replay

	// repeats holds the offsets that a replay leaves out.
	repeats map[int64]bool
}

// BadRecord is what a task knows of a record that has been marked bad. The journal keeps only the offset.
type BadRecord struct {
	// Cause is nil if an earlier task marked it.
	Cause error
	// Produced is set once Kafka has acknowledged its dead letter, or an operator has given that up.
	Produced bool
}

// addRecord puts a record into the segment as rows or as a dead letter, or returns why it can do neither.
func (d *Decoder) addRecord(ctx context.Context, s *Segment, rec *record.Record, rules *Rules) (err error) {
	offset := rec.Offset
	attempt := 0
	resets := rules.Resets
	if rules.Replay != nil {
		dead, ok := deadletter.Parse(rec)
		if !ok || dead.Connector != d.config.Connector || rules.repeats[offset] {
			return nil
		}
		// After a rewind the record is loaded from its own topic, so replaying it would repeat it.
		if rules.Replay.Ledger.Rereads(dead.Record.Partition, dead.Record.Offset, dead.Resets) {
			return nil
		}
		rec = &dead.Record
		attempt = dead.Attempt + 1
		resets = dead.Resets
	}
	for len(rules.BadOffsets) > 0 && rules.BadOffsets[0] < offset {
		rules.BadOffsets = rules.BadOffsets[1:]
	}
	markedBad := len(rules.BadOffsets) > 0 && rules.BadOffsets[0] == offset
	switch {
	case markedBad && rules.BadRecords[offset].Produced:
		return nil
	case markedBad:
		err = d.whyBad(ctx, rec, rules.BadRecords[offset].Cause)
	case rules.StopErr != nil && rules.StopOffset == offset:
		return rules.StopErr
	default:
		err = d.buffer.writer.AppendUnguarded(ctx, rec, offset)
		if err != nil && rules.Replay != nil {
			// A dead letter that does not fit the format is no sign that the format is wrong for its topic.
			err = format.AsConfirmed(err)
		}
		if err == nil || !rules.Tolerant || fault.KindOf(err) != fault.BadRecord {
			return err
		}
	}
	if err := d.buffer.reserveDeadLetter(rec.Size()); err != nil {
		return err
	}
	failed := deadletter.FailedRecord{
		Record:     rec.Clone(),
		Connector:  d.config.Connector,
		Task:       d.config.Task,
		Attempt:    attempt,
		Resets:     resets,
		Err:        err,
		LoadedInto: s.LoadedInto,
	}
	s.DeadLetters = append(s.DeadLetters, DeadLetter{FailedRecord: failed, Offset: offset, MarkedBad: markedBad})
	return nil
}

// whyBad says why a record was marked bad. After a takeover that is not known, so the record is decoded again.
func (d *Decoder) whyBad(ctx context.Context, rec *record.Record, known error) error {
	if known != nil {
		return known
	}
	if err := d.decodeToScratch(ctx, rec); fault.KindOf(err) == fault.BadRecord {
		return err
	}
	return errMarkedEarlier
}

// fits reports whether a record has a value that decodes without error.
func (d *Decoder) fits(ctx context.Context, rec *record.Record) bool {
	return len(rec.Value) > 0 && d.decodeToScratch(ctx, rec) == nil
}

// decodeToScratch decodes a record whose rows are not to be sent.
func (d *Decoder) decodeToScratch(ctx context.Context, rec *record.Record) error {
	if d.scratch == nil {
		d.scratch = newBuffer(d.config.Mapper, d.config.Catalog)
	}
	writer := d.scratch.writer
	writer.Limit(d.memory, 0)
	err := format.AsConfirmed(writer.Append(ctx, rec, 0))
	writer.Unlimit()
	mayBeBroken := err != nil && fault.KindOf(err) != fault.BadRecord
	// The budget does not count the scratch buffer between records, so only a small one is kept.
	if mayBeBroken || writer.Cap() > bufferBytes {
		d.scratch = nil
	}
	return err
}
