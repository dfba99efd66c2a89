package task

import (
	"millrace/connectors/kafka"
	"millrace/coordinator"
)

// admit notes what a chunk says of its partition, and returns how to decode it, if at all.
func (t *Task) admit(chunk kafka.Chunk) (r rules, limit int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.byID[coordinator.Partition(chunk.Partition)]
	if p == nil || p.tag != chunk.Tag || chunk.From >= p.until {
		return r, 0, false
	}
	p.end = max(chunk.End, chunk.Next.Offset)
	if chunk.From == chunk.Next.Offset {
		p.readErr, p.readErrAt = chunk.Err, chunk.From
		if chunk.Err != nil {
			t.note(chunk.Err)
			t.wake.send()
		}
		return r, 0, false
	}
	r = t.rulesFor(p, chunk.From)
	r.rows, r.bytes = p.lane.most(t.batchRows()), t.batchBytes()
	if p.blocked != nil && p.blocked.refused {
		r.refused = p.blocked
	}
	return r, p.until, true
}
