package simulation

import (
	"fmt"
	"slices"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// flaw is what can make a message bad.
type flaw int

const (
	sound flaw = iota
	malformed
	tooLarge
	unwelcome
)

// message is a record, and what has become of it.
type message struct {
	partition topic.Partition
	offset    int64
	text      string
	flaw      flaw
	rows      []*row
	// compacted is set once Kafka no longer has it, and expired if retention took it.
	lettered, compacted, expired bool
}

type messageKey struct {
	partition topic.Partition
	offset    int64
	text      string
}

type row struct {
	id, n   int
	table   string
	message *message
	// token is that of the block with which it landed, or empty.
	token string
	// viewToken is the same for the view's table, and landedDay the table partition that took it.
	viewToken string
	landedDay int
	// sentUnder are the tokens of the blocks that it was in. The table partitions of one block land in any order.
	sentUnder []string
}

func (m *message) String() string {
	return fmt.Sprintf("%s%d@%d", m.partition.Topic, m.partition.Number, m.offset)
}

func (m *message) loaded() bool {
	return len(m.rows) > 0 && !slices.ContainsFunc(m.rows, func(r *row) bool { return r.token == "" })
}

// violation is a broken promise.
type violation struct{ kind, text string }

func (w *world) violate(kind, format string, args ...any) {
	if w.violation == nil {
		w.violation = &violation{kind, fmt.Sprintf(format, args...)}
		w.logf("VIOLATION %v", *w.violation)
	}
}

// land checks that a row comes once, to its table, unchanged and in order. A resend that was a
// guess shows here as a repeat, or in checkOffset as a loss.
func (w *world) land(t *table, r sent, token string) {
	m := r.message
	switch {
	case r.token != "":
		w.violate("repeat", "%s landed twice", r)
	case r.table != t.table.Name.Name || r.n != r.row.n:
		w.violate("wrong row", "%s landed in %s with n = %d", r, t.table.Name, r.n)
	case m.compacted:
		// Its resend went without it, so nothing holds back a late insert that has it.
	case w.target != coordinator.Running && w.ledger.Settled():
		w.violate("not paused", "%s landed after a pause had settled", r)
	case m.lettered:
		w.reach("replayed")
	default:
		for _, e := range w.logs[m.partition][m.offset+1:] {
			if later := e.message; later != nil && !later.lettered && slices.ContainsFunc(later.rows, func(o *row) bool {
				return o.table == r.table && o.token != "" && (!slices.Contains(r.sentUnder, o.token) || o.landedDay == r.day)
			}) {
				w.violate("order", "%s landed after %s", r, later)
			}
		}
	}
	r.token = token
}

// holds reports whether a block was sent, and all of it is in its table.
func (w *world) holds(token string) bool {
	return len(w.blocks[token]) > 0 && !slices.ContainsFunc(w.blocks[token], func(r sent) bool { return r.token == "" || w.lacksInView(r.row) })
}

// checkOffset checks that all before an offset has been acknowledged. After a truncation, an offset
// alone does not say which records those are.
func (w *world) checkOffset(p topic.Partition, offset int64) {
	if !w.historyOf(p).truncated {
		w.checkBefore(p, offset)
	}
}

func (w *world) checkBefore(p topic.Partition, offset int64) {
	for ; w.checked[p] < offset; w.checked[p]++ {
		switch m := w.logs[p][w.checked[p]].message; {
		case m == nil || m.loaded() || m.lettered:
		case !m.compacted:
			w.violate("loss", "offset %d is stored, but %s is neither loaded nor a dead letter", offset, m)
		case m.expired && !w.historyOf(p).gapAccepted:
			w.violate("loss", "offset %d is stored, but nobody agreed to go on without %s", offset, m)
		}
	}
}

func (w *world) checkJournal(old, next coordinator.Journal) {
	for _, id := range next.Checkpoints.Partitions() {
		p, at, before := id, next.Checkpoints[id], old.Checkpoints[id]
		if at.Offset < before.Offset && w.common(p, topic.Position{Offset: before.Offset, Epoch: before.Epoch}) > at.Offset {
			w.violate("journal", "the offset of %v went back to %d", p, at.Offset)
		}
		w.checkBefore(p, w.common(p, topic.Position{Offset: at.Offset, Epoch: at.Epoch}))
	}
	for _, b := range next.Batches {
		if b.Partial {
			w.reach("partial batch")
		}
		for i, k := range b.Blocks {
			if i > 0 && k.Table == b.Blocks[i-1].Table {
				w.reach("split")
			}
		}
	}
	for _, b := range old.Batches {
		r := b.Ranges[0]
		if at, held := next.Checkpoints[r.Partition]; held && at.Offset == r.From &&
			!slices.ContainsFunc(next.Batches, func(o coordinator.Batch) bool { return o.ID == b.ID }) {
			w.reach("withdraw")
		}
	}
}

// checkParking checks that a partition which has never been meant to move does not.
func (w *world) checkParking(park assign.Set) {
	for _, p := range park {
		if w.reach("park"); !w.moved && p.Topic != letterTopic {
			w.violate("needless move", "%v was parked, though its task should hold it", p)
		}
	}
}

// checkAll checks, once the tables take all that is well formed and it has been replayed, that it is there.
func (w *world) checkAll() {
	for _, r := range w.rows {
		if m := r.message; r.token == "" && (!m.compacted || m.lettered) {
			w.violate("loss", "row %d of %s never landed", r.id, m)
		} else if w.lacksInView(r) && !m.compacted {
			w.violate("loss", "row %d of %s never landed behind the view", r.id, m)
		}
	}
}
