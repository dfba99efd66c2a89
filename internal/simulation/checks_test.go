package simulation

import (
	"fmt"
	"slices"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// defect says whether a message is bad, and how.
type defect int

const (
	valid defect = iota
	// malformed is not JSON.
	malformed
	// overflowing has a value that fits a UInt16 column, but not a UInt8.
	overflowing
	// failsCheck has a value that a table rejects while it has its CHECK constraint.
	failsCheck
)

// message is a record, and what has become of it.
type message struct {
	partition topic.Partition
	offset    int64
	text      string
	defect    defect
	rows      []*row
	// gone is set once Kafka no longer has it, for any reason, and expired if retention deleted it.
	deadLettered, gone, expired bool
}

type messageKey struct {
	partition topic.Partition
	offset    int64
	text      string
}

// row is one row of a message, and where it has landed.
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

// violation is a breach of the guarantee.
type violation struct{ kind, text string }

func (w *world) violate(kind, format string, args ...any) {
	if w.violation == nil {
		w.violation = &violation{kind, fmt.Sprintf(format, args...)}
		w.logf("VIOLATION %v", *w.violation)
	}
}

// land checks that a row lands once, in its table, unchanged and in order. A task that guesses whether a block
// has landed is caught here by a repeat, or in checkOffset by a loss.
func (w *world) land(t *table, r sentRow, token string) {
	m := r.message
	switch {
	case r.token != "":
		w.violate("repeat", "%s landed twice", r)
	case r.table != t.table.Name.Name || r.n != r.row.n:
		w.violate("wrong row", "%s landed in %s with n = %d", r, t.table.Name, r.n)
	case m.gone:
		// The resend left this row out, so a late insert may bring it at any time and in any order.
	case w.target != coordinator.Running && w.ledger.Settled():
		w.violate("not paused", "%s landed after a pause had settled", r)
	case m.deadLettered:
		w.reach("replayed")
	default:
		for _, e := range w.logs[m.partition][m.offset+1:] {
			if later := e.message; later != nil && !later.deadLettered && slices.ContainsFunc(later.rows, r.isOvertakenBy) {
				w.violate("order", "%s landed after %s", r, later)
			}
		}
	}
	r.token = token
}

// isOvertakenBy reports whether the row of a later message has landed out of order. That is allowed only for rows
// of one block in different table partitions.
func (r sentRow) isOvertakenBy(later *row) bool {
	if later.table != r.table || later.token == "" {
		return false
	}
	return !slices.Contains(r.sentUnder, later.token) || later.landedDay == r.day
}

// hasLanded reports whether a block was sent, and all of it is in its table.
func (w *world) hasLanded(token string) bool {
	block := w.blocks[token]
	missing := func(r sentRow) bool {
		return (block.toTable && r.token == "") || (block.toView && w.lacksInView(r.row))
	}
	return len(block.rows) > 0 && !slices.ContainsFunc(block.rows, missing)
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
		case m == nil || m.loaded() || m.deadLettered:
		case !m.gone:
			w.violate("loss", "offset %d is stored, but %s is neither loaded nor a dead letter", offset, m)
		case m.expired && !w.historyOf(p).gapAccepted:
			w.violate("loss", "offset %d is stored, but nobody agreed to go on without %s", offset, m)
		}
	}
}

// checkJournal checks a write of a journal, and notes which states of the protocol it shows.
func (w *world) checkJournal(old, next coordinator.Journal) {
	for _, p := range next.Checkpoints.Partitions() {
		at, before := next.Checkpoints[p], old.Checkpoints[p]
		if at.Offset < before.Offset && w.commonEnd(p, before.Position) > at.Offset {
			w.violate("journal", "the offset of %v went back to %d", p, at.Offset)
		}
		w.checkBefore(p, w.commonEnd(p, at.Position))
	}
	for _, b := range next.Batches {
		if b.Partial {
			w.reach("partial batch")
		}
		if len(b.PartlyLoaded) > 0 {
			w.reach("dead letter of a partly loaded record")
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

// checkParking checks that no partition is parked while nothing has given it a reason to move.
func (w *world) checkParking(park assign.Set) {
	for _, p := range park {
		w.reach("park")
		if !w.moved && p.Topic != deadLetterTopic {
			w.violate("needless move", "%v was parked, though its task should hold it", p)
		}
	}
}

// checkAll checks that every well-formed row has landed. The tables must have been repaired, and the dead
// letters replayed.
func (w *world) checkAll() {
	for _, r := range w.rows {
		if m := r.message; r.token == "" && (!m.gone || m.deadLettered) {
			w.violate("loss", "row %d of %s never landed", r.id, m)
		} else if w.lacksInView(r) && !m.gone {
			w.violate("loss", "row %d of %s never landed behind the view", r.id, m)
		}
	}
}
