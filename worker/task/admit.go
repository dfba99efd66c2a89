package task

import (
	"millrace/connectors/kafka"
)

// admit notes what a chunk says of its partition, and returns how to decode it, if at all.
func (t *Task) admit(chunk kafka.Chunk) (r rules, limit int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.byID[chunk.Partition]
	if p == nil || p.tag != chunk.Tag || chunk.From >= p.until {
		return r, 0, false
	}
	p.end = max(chunk.End, chunk.Next.Offset)
	if chunk.From == chunk.Next.Offset {
		t.takeNotice(p, chunk)
		return r, 0, false
	}
	// Chunks of records overtake each other.
	p.highWatermark = max(p.highWatermark, chunk.HighWatermark)
	t.forgetReplaced(p, chunk)
	r = t.rulesFor(p, chunk.From)
	r.rows, r.bytes = p.lane.most(t.batchRows()), t.batchBytes()
	if p.blocked != nil && p.blocked.refused {
		r.refused = p.blocked
	}
	return r, p.until, true
}

// takeNotice takes in a chunk without records, which is the reader's latest word on its partition.
func (t *Task) takeNotice(p *partition, chunk kafka.Chunk) {
	p.setReadErr(chunk.Err, chunk.From)
	if chunk.HighWatermark != p.highWatermark {
		p.highWatermark = chunk.HighWatermark
		t.wake.send()
	}
	if chunk.Err != nil {
		t.note(chunk.Err)
		t.wake.send()
		return
	}
	if chunk.Transaction != nil && chunk.Transaction != p.transaction {
		t.note(chunk.Transaction)
	}
	p.transaction = chunk.Transaction
	// A position that was stored without an epoch gets one, so that a truncation shows from now on.
	if p.at.Epoch == -1 && chunk.Next.Epoch != -1 && p.at.Offset == chunk.From {
		p.at.Epoch = chunk.Next.Epoch
		t.touch()
	}
}
