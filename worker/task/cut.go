package task

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/decode"
)

// maxFirstAttempts limits how many batches of one batch group are in their first attempt at once.
const maxFirstAttempts = 8

// batchGroup stands for the partitions that may share a batch. The partitions of each table form one group, so that one
// table's problem holds up no other. All partitions whose records choose their own table form another.
type batchGroup struct {
	// rowLimit is a lower limit than batch.max.rows, set after ClickHouse rejected a larger block. 0 means none.
	rowLimit int
}

// maxRows returns the limit for the group's batches, given the task's own.
func (g *batchGroup) maxRows(taskLimit int) int {
	if g.rowLimit == 0 {
		return taskLimit
	}
	return min(g.rowLimit, taskLimit)
}

func (g *batchGroup) lowerRowLimit(rows int) { g.rowLimit = g.maxRows(rows) }

// raiseRowLimit lets a lowered limit grow back by a sixteenth with each committed batch.
func (g *batchGroup) raiseRowLimit(taskLimit int) {
	if g.rowLimit > 0 {
		g.rowLimit = g.maxRows(taskLimit)*17/16 + 1
	}
}

// cutter decides when to make a batch of queued segments, and starts it. Callers hold the task's lock.
type cutter struct {
	task *Task
	// batchGroups has the group of each table, and under the zero name that of records which choose their table.
	batchGroups map[dbname.Table]*batchGroup
	// notBefore is when rate.max.rows allows the next batch.
	notBefore time.Time
}

func (c *cutter) batchGroupOf(id topic.Partition) *batchGroup {
	table, fixed := c.task.Config.Mapper.Target(id.Topic)
	if !fixed {
		table = dbname.Table{}
	}
	if c.batchGroups[table] == nil {
		c.batchGroups[table] = &batchGroup{}
	}
	return c.batchGroups[table]
}

// rateLimit is this task's share of rate.max.rows, or 0 for no limit.
func (c *cutter) rateLimit() float64 {
	assignment := &c.task.assignment
	share := float64(len(assignment.Partitions)) / float64(max(len(assignment.Ledger.Active), 1))
	return float64(c.task.Config.RateRows) * cmp.Or(share, 1)
}

// maxRows is batch.max.rows, but at most one second's worth under a rate limit.
func (c *cutter) maxRows() int {
	if rate := c.rateLimit(); rate > 0 {
		return min(c.task.Config.BatchRows, max(int(rate), 1))
	}
	return c.task.Config.BatchRows
}

// maxBytes is batch.max.bytes, but leaves room in the budget for the next batch to fill while one is sent.
func (c *cutter) maxBytes() int { return min(c.task.Config.BatchBytes, int(c.task.Budget.Limit()/4)) }

func (c *cutter) isFull(next *candidate) bool {
	return next.rows >= next.batchGroup.maxRows(c.maxRows()) || next.bytes >= c.maxBytes()
}

// cutDueBatches starts the batches that are full or due.
func (c *cutter) cutDueBatches(ctx context.Context, wakeup *nextWakeup) {
	for next := c.choose(wakeup); next != nil; next = c.choose(wakeup) {
		b, segments := c.cut(next)
		c.start(ctx, b, segments)
	}
}

// choose returns the candidate to cut a batch from now, or nil.
func (c *cutter) choose(wakeup *nextWakeup) *candidate {
	t := c.task
	firstAttempts := map[*batchGroup]int{}
	for _, b := range t.batches {
		if !b.isPastFirstAttempt() {
			firstAttempts[b.batchGroup]++
		}
	}
	candidates := slices.DeleteFunc(findCandidates(t.partitions, t.Config.BatchWait), func(next *candidate) bool {
		return firstAttempts[next.batchGroup] >= maxFirstAttempts
	})
	if len(candidates) == 0 || !wakeup.reached(c.notBefore) {
		return nil
	}
	for _, next := range candidates {
		if wakeup.reached(next.due) || c.isFull(next) {
			return next
		}
	}
	// Without room to fetch more, waiting only leaves the worker idle. A batch under half its size still waits if
	// another is about to free some memory.
	if t.queues.full() || t.account.Full() {
		largest := slices.MaxFunc(candidates, func(a, b *candidate) int { return a.bytes - b.bytes })
		if len(firstAttempts) == 0 || largest.bytes >= c.maxBytes()/2 {
			return largest
		}
	}
	// Check again soon, since another task may come to need the memory.
	wakeup.at(wakeup.now.Add(time.Second))
	return nil
}

// cut makes one batch. It takes whole queues, the oldest first, so that what is left over lies in other partitions
// and can go into another batch at the same time.
func (c *cutter) cut(from *candidate) (*batch, decode.Segments) {
	t := c.task
	b := &batch{batchGroup: from.batchGroup, started: time.Now(), wake: newSignal()}
	b.ID = rand.Text()
	b.Time = b.started.UTC()
	b.Generation = t.generation
	slices.SortStableFunc(from.partitions, func(a, b *partition) int {
		return a.queue[0].Fetched.Compare(b.queue[0].Fetched)
	})
	full := c.isFull(from)
	size := batchSize{maxRows: from.batchGroup.maxRows(c.maxRows()), maxBytes: c.maxBytes()}
	var segments decode.Segments
	for _, p := range from.partitions {
		n := 0
		for n < len(p.queue) && size.tryAdd(p.queue[n]) {
			p.load.Add(b.started, float64(p.queue[n].BytesRead))
			n++
		}
		if n > 0 {
			segments = append(segments, t.queues.take(p, n)...)
			p.batch = b
			p.catchingUp = full || p.next.Offset < p.lastStableOffset
			p.justSought = false
		}
	}
	segments.SortByPartition()
	b.Ranges = segments.Ranges()
	b.Bytes = int64(size.bytes)
	b.rows = size.rows
	if rate := c.rateLimit(); rate > 0 {
		c.notBefore = b.started.Add(time.Duration(float64(b.rows) / rate * float64(time.Second)))
	}
	return b, segments
}

// start gives a batch its goroutine, or commits it at once if it holds only transaction markers and blank records.
func (c *cutter) start(ctx context.Context, b *batch, segments decode.Segments) {
	t := c.task
	needsServer := func(s *decode.Segment) bool { return s.Rows > 0 || s.HasDeadLetters() || len(s.SchemasUsed) > 0 }
	if !slices.ContainsFunc(segments, needsServer) {
		b.stats = segments.Stats()
		t.pool.Release(segments...)
		b.endAttempt(nil)
		t.commit(b)
		t.wake.send()
		return
	}
	t.batches = append(t.batches, b)
	// This is counted now, before a fetch can take the room that the batch has made in the queues.
	uploadBytes := uploadMemory(segments)
	t.account.Add(uploadBytes)
	t.goroutines.Go(func() {
		ctx := withBatch(ctx, b)
		first := &firstAttempt{task: t, batch: b, segments: segments}
		err := first.run(ctx)
		t.account.Add(-uploadBytes)
		t.deliver(ctx, b, err)
	})
}

// batchSize adds up the segments of a batch that is being cut.
type batchSize struct {
	maxRows, maxBytes                  int
	segments, rows, bytes, deadLetters int
	oversized                          bool
	loadedInto                         string
}

// tryAdd counts a segment if it fits. The first always does, and an oversized one shares its batch with no other.
// Nor do replayed records that must go to different tables.
func (b *batchSize) tryAdd(s *decode.Segment) bool {
	exceeds := b.rows+s.Rows > b.maxRows ||
		b.bytes+s.Bytes > b.maxBytes ||
		b.deadLetters+len(s.DeadLetters) > decode.MaxDeadLetters
	if b.segments > 0 && (exceeds || b.oversized || s.Oversized || s.LoadedInto != b.loadedInto) {
		return false
	}
	b.segments++
	b.rows += s.Rows
	b.bytes += s.Bytes
	b.deadLetters += len(s.DeadLetters)
	b.oversized = s.Oversized
	b.loadedInto = s.LoadedInto
	return true
}
