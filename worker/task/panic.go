package task

import (
	"errors"
	"sort"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/panics"
	"millrace/internal/topic"
)

// recordPanic is a panic over one record. The fault is ours, so no tolerance makes the record a dead letter.
type recordPanic struct {
	error
	partition topic.Partition
	offset    int64
	cause     error
}

func (p recordPanic) Unwrap() error { return p.error }

func panicAt(id topic.Partition, offset int64, cause error) recordPanic {
	p := id
	return recordPanic{fault.Skippablef("%s offset %d met %w. The partition waits here: skip the record, or upgrade", p, offset, cause), p, offset, cause}
}

// inBatch words the panic for a record whose rows may have landed.
func (p recordPanic) inBatch() error {
	return fault.Setupf("%s offset %d met %w. Its batch may have landed, so the record cannot be skipped: upgrade, or resolve the batch",
		p.partition, p.offset, p.cause)
}

// stopAtPanic has a partition read again up to the record that an error names, if it is a panic, and
// no further. The caller holds the lock.
func (t *Task) stopAtPanic(p *partition, err error) {
	stop, ok := errors.AsType[recordPanic](err)
	if !ok {
		return
	}
	if p.blocked == nil || !p.blocked.refused || stop.offset < p.blocked.offset {
		p.blocked = &blocked{offset: stop.offset, cause: err, refused: true}
		t.note(err)
	}
}

// encode makes a block of the rows.
func (s rowSet) encode(batchTime time.Time) (body column.Body, err error) {
	err = panics.Guard(func() error {
		body = column.Encode(s.spans, batchTime)
		return nil
	})
	return body, err
}

// encode makes an attempt's block. After a panic, the partition of the first row that brings it about stops there.
func (t *Task) encode(a attempt, rows rowSet) (column.Body, error) {
	body, err := rows.encode(a.batch.Time)
	if err == nil {
		return body, nil
	}
	count := 0
	for _, span := range rows.spans {
		count += span.To - span.From
	}
	row := sort.Search(count-1, func(row int) bool {
		_, err := rows.slice(0, row+1).encode(a.batch.Time)
		return err != nil
	})
	id, offset := rows.origin(row)
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.block.touched || a.block.witness.Linked && !a.batch.untouched() {
		return body, panicAt(id, offset, err).inBatch()
	}
	err = panicAt(id, offset, err)
	t.stopAtPanic(t.byID[id], err)
	return body, refusedError{err}
}
