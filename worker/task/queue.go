package task

import (
	"slices"

	"millrace/worker/decode"
)

// queues keeps the partitions' queues of decoded segments in offset order, and counts their rows. Callers hold the
// task's lock.
type queues struct {
	task *Task
	// rows counts the rows of all queues, and drained fires when some are taken out.
	rows    int
	drained broadcast
	lastTag uint64
}

// newTag returns a tag for a Seek that no earlier one had.
func (q *queues) newTag() uint64 {
	q.lastTag++
	return q.lastTag
}

// full reports whether the queues hold two batches for each batch group, so that fetching should wait.
func (q *queues) full() bool {
	cutter := q.task.cutter
	return q.rows >= 2*cutter.maxRows()*max(len(cutter.batchGroups), 1)
}

// add queues the segments of one chunk, and any that were waiting for them. If it reaches a segment at which
// decoding stopped, it stops fetching the partition, and returns that segment's error.
func (q *queues) add(p *partition, segments decode.Segments) (stoppedBy error) {
	if p.outOfOrder == nil {
		p.outOfOrder = map[int64]*decode.Segment{}
	}
	for _, s := range segments {
		p.outOfOrder[s.From] = s
	}
	for s := p.outOfOrder[p.next.Offset]; s != nil; s = p.outOfOrder[p.next.Offset] {
		delete(p.outOfOrder, s.From)
		if s.Next.Offset > s.From {
			q.push(p, s)
		} else {
			q.task.pool.Release(s)
		}
		if s.Err != nil {
			q.stopFetching(p)
			return s.Err
		}
	}
	return nil
}

func (q *queues) push(p *partition, s *decode.Segment) {
	if !p.hasUncommitted() {
		p.oldestMillis = s.FirstMillis
	}
	p.queue = append(p.queue, s)
	p.next = s.Next
	q.rows += s.Rows
}

// take removes the first n segments from a partition's queue. The caller must release them.
func (q *queues) take(p *partition, n int) decode.Segments {
	if n == 0 {
		return nil
	}
	taken := slices.Clone(p.queue[:n])
	p.queue = slices.Delete(p.queue, 0, n)
	q.rows -= taken.RowCount()
	q.drained.fire()
	return taken
}

// stopFetching keeps a partition's queue, but drops what lies beyond it.
func (q *queues) stopFetching(p *partition) {
	if !p.isFetching() {
		return
	}
	q.task.reader.Stop(p.id)
	for _, s := range p.outOfOrder {
		q.task.pool.Release(s)
	}
	p.outOfOrder = nil
	p.tag = 0
}

// rewind stops fetching a partition, and drops all of it that is not in a batch.
func (q *queues) rewind(p *partition) {
	q.stopFetching(p)
	q.task.pool.Release(q.take(p, len(p.queue))...)
	p.next = p.checkpoint.Position
	if p.batch != nil {
		r, _ := p.batch.Ranges.Find(p.id)
		p.next = r.End()
	}
}
