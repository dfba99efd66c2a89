package task

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

const (
	// maxAttempts bounds a lane's first attempts that are under way at once.
	maxAttempts = 8
	// gatherTime lets the fetches of partitions that start together make one batch.
	gatherTime = 50 * time.Millisecond
)

// lane is the partitions that may share a batch: those of one table, so that a table's trouble
// holds up no other, or all whose messages choose their table.
type lane struct {
	// rows is a lower cap, while larger blocks span too many table partitions; 0 for none.
	rows int
}

func (l *lane) most(rows int) int { return min(cmp.Or(l.rows, rows), rows) }

func (t *Task) laneOf(id topic.Partition) *lane {
	table, fixed := t.Config.Mapper.Target(id.Topic)
	if !fixed {
		table = dbname.Table{}
	}
	if t.lanes[table] == nil {
		t.lanes[table] = &lane{}
	}
	return t.lanes[table]
}

// rate is this task's share of rate.max.rows, or 0 for no cap.
func (t *Task) rate() float64 {
	share := float64(len(t.assignment.Partitions)) / float64(max(len(t.assignment.Ledger.Active), 1))
	return float64(t.Config.RateRows) * cmp.Or(share, 1)
}

func (t *Task) batchRows() int {
	if rate := t.rate(); rate > 0 {
		return min(t.Config.BatchRows, max(int(rate), 1))
	}
	return t.Config.BatchRows
}

// batchBytes leaves room in the budget for the next batch to fill while one is in flight.
func (t *Task) batchBytes() int { return min(t.Config.BatchBytes, int(t.Budget.Limit()/4)) }

// candidate is the queues that one batch could be cut from.
type candidate struct {
	lane        *lane
	partitions  []*partition
	rows, bytes int
	due         time.Time
}

// cut starts the batches that are full or due.
func (t *Task) cut(ctx context.Context, alarm *alarm) {
	for {
		attempts := map[*lane]int{}
		for _, b := range t.batches {
			if !b.held {
				attempts[b.lane]++
			}
		}
		candidates := slices.DeleteFunc(t.candidates(), func(c *candidate) bool { return attempts[c.lane] >= maxAttempts })
		if len(candidates) == 0 || !alarm.reached(t.notBefore) {
			return
		}
		i := slices.IndexFunc(candidates, func(c *candidate) bool { return alarm.reached(c.due) || t.full(c) })
		// Without room to fetch more, waiting only leaves the worker idle. A batch under half its size
		// still waits if another is about to free some memory.
		if i < 0 && (t.queuesFull() || t.account.Full()) {
			largest := slices.MaxFunc(candidates, func(a, b *candidate) int { return a.bytes - b.bytes })
			if len(attempts) == 0 || largest.bytes >= t.batchBytes()/2 {
				i = slices.Index(candidates, largest)
			}
		}
		if i < 0 {
			// Another task may come to need the memory.
			alarm.reached(alarm.now.Add(time.Second))
			return
		}
		t.start(ctx, candidates[i])
	}
}

func (t *Task) full(c *candidate) bool {
	return c.rows >= c.lane.most(t.batchRows()) || c.bytes >= t.batchBytes()
}

// candidates returns the queues of the partitions that are in no batch, the longest due first.
func (t *Task) candidates() (candidates []*candidate) {
	type group struct {
		lane    *lane
		suspect string
	}
	groups := map[group]*candidate{}
	behind := slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.tag != 0 && p.readErr == nil && p.next.Offset < p.end })
	for _, p := range t.partitions {
		if p.batch != nil || len(p.queue) == 0 {
			continue
		}
		// A record that may be refused again goes alone, or each probe would hold up the others.
		alone := p.blocked != nil && fault.KindOf(p.blocked.cause) != fault.Transient && p.blocked.offset < p.next.Offset
		c, due := groups[group{p.lane, p.suspect}], t.due(p, behind)
		if c == nil || alone {
			c = &candidate{lane: p.lane, due: due}
			candidates = append(candidates, c)
		}
		if !alone {
			groups[group{p.lane, p.suspect}] = c
		}
		c.partitions = append(c.partitions, p)
		for _, piece := range p.queue {
			c.rows, c.bytes = c.rows+piece.rows, c.bytes+piece.bytes
		}
		if due.Before(c.due) {
			c.due = due
		}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return a.due.Compare(b.due) })
	return candidates
}

// due is when a queue's batch is cut at the latest. What has waited in Kafka need not wait again,
// once there is nothing more to fetch.
func (t *Task) due(p *partition, behind bool) time.Time {
	first, wait := p.queue[0], t.Config.BatchWait
	switch {
	case p.tag == 0:
		wait = min(wait, gatherTime)
	case p.eager && !behind && first.millis > 0:
		waited := max(first.fetched.Sub(time.UnixMilli(first.millis)), 0)
		if wait = max(wait-waited, 0); p.sought {
			wait = max(wait, min(t.Config.BatchWait, gatherTime))
		}
	}
	return first.fetched.Add(wait)
}

// start cuts one batch. It takes whole queues, the oldest first, so that what is left over lies in
// other partitions and can go side by side.
func (t *Task) start(ctx context.Context, c *candidate) {
	b := &batch{lane: c.lane, started: time.Now(), busy: true, wake: make(signal, 1)}
	b.ID, b.Time, b.Generation = rand.Text(), b.started.UTC(), t.generation
	slices.SortStableFunc(c.partitions, func(a, b *partition) int { return a.queue[0].fetched.Compare(b.queue[0].fetched) })
	var pieces cargo
	mostRows, mostBytes, letters := c.lane.most(t.batchRows()), int64(t.batchBytes()), 0
	full, alone := t.full(c), false
	for _, p := range c.partitions {
		n := 0
		for _, piece := range p.queue {
			over := b.rows+piece.rows > mostRows || b.Bytes+int64(piece.bytes) > mostBytes || letters+len(piece.letters) > maxLetters
			if (over || alone || piece.alone) && len(pieces)+n > 0 {
				break
			}
			alone = piece.alone
			n, letters = n+1, letters+len(piece.letters)
			b.rows, b.Bytes = b.rows+piece.rows, b.Bytes+int64(piece.bytes)
			p.load.add(b.started, float64(piece.read))
		}
		if n > 0 {
			pieces, p.batch = append(pieces, t.dequeue(p, n)...), b
			p.eager, p.sought = full || p.next.Offset < p.end, false
		}
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int { return a.partition.Compare(b.partition) })
	b.Ranges = pieces.ranges()
	if rate := t.rate(); rate > 0 {
		t.notBefore = b.started.Add(time.Duration(float64(b.rows) / rate * float64(time.Second)))
	}
	// Markers and blank records need no server.
	if !slices.ContainsFunc(pieces, func(p *piece) bool { return p.rows+len(p.letters)+len(p.judges) > 0 }) {
		b.tally = pieces.tally()
		pieces.release(t.sheets)
		t.finish(b)
		t.wake.send()
		return
	}
	t.batches = append(t.batches, b)
	// This is booked before a fetch can take the room that the batch has made in the queues.
	uploads := pieces.uploadMemory()
	t.account.Add(uploads)
	t.goroutines.Go(func() {
		err := t.sendSound(ctx, b, pieces)
		t.account.Add(-uploads)
		t.deliver(ctx, b, err)
	})
}

// sendSound makes a batch's first attempt, unless a panic has broken one of its sheets since it was queued.
func (t *Task) sendSound(ctx context.Context, b *batch, c cargo) error {
	t.sheets.seal(c)
	if slices.ContainsFunc(c, func(p *piece) bool { return p.sheet.broken.Load() }) {
		c.release(t.sheets)
		return errStale
	}
	return t.send(ctx, b, c)
}
