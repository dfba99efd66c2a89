package simulation

import (
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// history is what has happened to a partition's log besides appends.
type history struct {
	// epoch is the leader's, and start the first offset that retention has left.
	epoch int32
	start int64
	// truncated is set once offsets may have been used twice.
	truncated bool
	// gapAccepted is set once the operator has agreed to go on without deleted records.
	gapAccepted bool
}

func (w *world) historyOf(p topic.Partition) *history {
	if w.histories[p] == nil {
		w.histories[p] = &history{}
	}
	return w.histories[p]
}

// truncate is an unclean election: the new leader lacks the end of the log, and writes other records there.
func (w *world) truncate(p topic.Partition, to int64) {
	h := w.historyOf(p)
	w.logf("%s is cut from %d to %d", p, len(w.logs[p]), to)
	for _, j := range w.journals {
		for _, b := range j.Batches {
			if r, ok := b.Ranges.Find(p); ok && to < r.To {
				w.reach("truncation under a batch")
			}
		}
	}
	for _, e := range w.logs[p][to:] {
		if e.message != nil {
			e.message.gone = true
		}
	}
	w.logs[p] = slices.Clone(w.logs[p][:to])
	w.checked[p] = min(w.checked[p], to)
	h.epoch++
	h.truncated = true
	w.wakeReaders()
}

func (w *world) truncateAtRandom() {
	p := pick(w.scheduler, w.partitions...)
	w.truncate(p, max(int64(len(w.logs[p])-1-w.rand.IntN(6)), w.historyOf(p).start))
	for range w.rand.IntN(10) {
		w.produce(p, valid, tableNames...)
	}
}

// deleteBefore is retention, which deletes records whether or not they were loaded.
func (w *world) deleteBefore(p topic.Partition, before int64) {
	h := w.historyOf(p)
	w.logf("%s is deleted before %d", p, before)
	for _, e := range w.logs[p][h.start:before] {
		if m := e.message; m != nil && !m.gone {
			m.gone = true
			m.expired = true
		}
	}
	h.start = before
	w.wakeReaders()
}

func (w *world) expireAtRandom() {
	p := pick(w.scheduler, w.partitions...)
	w.deleteBefore(p, max(int64(len(w.logs[p])-w.rand.IntN(4)), w.historyOf(p).start))
}

// soon runs a fault within a second, while the records that were just produced are being loaded.
func (w *world) soon(run func()) {
	w.after(w.upTo(time.Second), func() {
		if w.faultsEnabled {
			run()
		}
	})
}

// commonEnd returns the offset up to which the log is still the one in which a position was taken.
func (w *world) commonEnd(p topic.Partition, at topic.Position) int64 {
	end := min(at.Offset, int64(len(w.logs[p])))
	for at.Epoch != topic.NoEpoch && end > 0 && w.logs[p][end-1].epoch > at.LatestEpoch() {
		end--
	}
	return end
}

// setOffset parks a partition at an offset of the current log.
func (w *world) setOffset(p topic.Partition, offset int64) {
	w.park(p, offset)
	position := topic.Position{Offset: offset, Epoch: topic.EpochAtMost(w.historyOf(p).epoch)}
	w.ledger.Parked[p] = coordinator.Checkpoint{Position: position}
}

// stored returns a partition's stored position.
func (w *world) stored(p topic.Partition) topic.Position {
	at := w.ledger.Parked[p]
	for _, j := range w.journals {
		if held, ok := j.Checkpoints[p]; ok {
			at = held
		}
	}
	return topic.Position{Offset: at.Offset, Epoch: at.Epoch}
}

// atEnd reports whether a partition is stored as loaded to the end of the current log.
func (w *world) atEnd(p topic.Partition) bool {
	at := w.stored(p)
	return max(w.commonEnd(p, at), w.historyOf(p).start) == at.Offset && at.Offset == int64(len(w.logs[p]))
}

// gapAt returns the reader's error for a position from which the log does not continue.
func (w *world) gapAt(p topic.Partition, at topic.Position) error {
	h := w.historyOf(p)
	resume := max(w.commonEnd(p, at), h.start)
	if resume == at.Offset {
		// Retention that ends just at the position leaves nothing by which to notice a truncation.
		h.gapAccepted = h.gapAccepted || w.commonEnd(p, at) < at.Offset
		return nil
	}
	cause := "truncated"
	if w.commonEnd(p, at) < h.start {
		cause = "deleted"
	}
	w.reach("gap: " + cause)
	gap := &kafka.GapError{Resume: topic.Position{Offset: resume, Epoch: topic.EpochAtMost(h.epoch)}}
	return fault.Setupf("%s was %s%w", p, cause, gap)
}
