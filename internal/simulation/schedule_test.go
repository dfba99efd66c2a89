package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
)

// awaitTimeout is ample for the longest freeze, and for a late-insert guard after it.
const awaitTimeout = 2 * tokenLife

// play runs one random schedule: a few seconds of faults, and then the checks that everything is loaded once.
func (w *world) play() {
	for range 1 + w.rand.IntN(3) {
		w.startWorker()
	}
	w.operate()
	w.watchStatus(nil)
	w.runFaults()
	w.awaitAllLoaded()
	if w.oneIn(4) {
		w.checkIsolation()
	}
	w.replayAll()
	if w.oneIn(10) {
		w.rewind()
		w.replayAll()
	}
	w.shutDown()
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return w.violation != nil }) }

// await runs the world until done is true. If that takes too long, it is a violation.
func (w *world) await(what string, done func() bool) {
	if w.violation != nil || w.runUntil(awaitTimeout, func() bool { return w.violation != nil || done() }) {
		return
	}
	var status strings.Builder
	for _, k := range w.workers {
		for _, r := range k.runners {
			if !k.dead {
				fmt.Fprintf(&status, "\n%s: %s", r.name, r.task.Report().Problem.Text)
			}
		}
	}
	w.violate("stuck", "waited in vain for %s%s", what, &status)
}

// runFaults produces records for a few seconds, while faults occur.
func (w *world) runFaults() {
	// Some schedules first wait without faults, so that checkParking can catch a needless move.
	if w.oneIn(10) {
		w.await("the claims", func() bool { return len(w.ledger.Parked) == 0 })
		w.runFor(w.upTo(time.Second))
	}
	w.faultsEnabled = true
	w.moved = true
	for round := range 8 {
		w.after(w.upTo(time.Duration(1+round)*time.Second/2), w.disrupt)
		w.after(w.upTo(time.Duration(1+round)*time.Second/2), func() {
			for range 1 + w.rand.IntN(8) {
				if p := pick(w.scheduler, w.partitions...); w.oneIn(10) {
					w.append(p, nil, nil)
				} else if w.fault("bad record", 3) || w.oneIn(25) {
					w.produce(p, pick(w.scheduler, malformed, overflowing, failsCheck, failsCheck), tableNames...)
				} else {
					w.produce(p, valid, tableNames...)
				}
			}
			if w.fault("truncation", 3) {
				w.soon(w.truncateAtRandom)
			}
			if w.fault("retention", 4) {
				w.soon(w.expireAtRandom)
			}
		})
	}
	w.runFor(4*time.Second + w.upTo(4*time.Second))
	w.faultsEnabled = false
}

// disrupt causes some of the events that can happen to a cluster at any time.
func (w *world) disrupt() {
	for _, u := range []struct {
		kind string
		do   func()
	}{
		{"config change", w.configure},
		{"alter", func() { w.alterAtRandom(pick(w.scheduler, tableNames...)) }},
		{"restart", w.restartServer},
		{"crash", w.crashServer},
		{"another writer", w.fillWindow},
		{"detach", w.detachAndAttach},
		{"failover", w.failOver},
		{"drop view", w.remakeView},
		{"compaction", w.compact},
		{"replay", w.replay},
		{"drain", func() { pick(w.scheduler, w.workers...).drain() }},
		{"stop", w.stopAndSetOffset},
		{"pause", func() {
			w.setTarget(coordinator.Paused)
			w.after(w.upTo(time.Second), func() { w.setTarget(coordinator.Running) })
		}},
	} {
		if w.fault(u.kind, 3) {
			u.do()
		}
	}
}

// stopAndSetOffset sets one partition's offset to what it is, which forgets its bad offsets.
func (w *world) stopAndSetOffset() {
	w.setTarget(coordinator.Stopped)
	w.after(w.upTo(time.Second), func() {
		p := pick(w.scheduler, w.partitions...)
		if w.target == coordinator.Stopped && w.ledger.Settled() && w.gapAt(p, w.stored(p)) == nil {
			w.reach("offset set")
			w.setOffset(p, w.offset(p))
			w.ledger.Resets++
		}
		w.setTarget(coordinator.Running)
	})
}

// repair alters the tables so that they accept every well-formed row.
func (w *world) repair() {
	for _, name := range tableNames {
		w.alter(name, "UInt16", false)
	}
}

// awaitAllLoaded waits until all partitions are loaded. If one table took a row of a message and another was then
// altered to reject the rest, the message can be neither loaded nor skipped, so the tables are repaired first.
func (w *world) awaitAllLoaded() {
	if w.route == byField {
		w.repair()
	}
	w.awaitLoaded(w.partitions...)
}

func (w *world) awaitLoaded(partitions ...topic.Partition) {
	w.await(fmt.Sprint(partitions), func() bool {
		return !slices.ContainsFunc(partitions, func(p topic.Partition) bool { return !w.atEnd(p) })
	})
}

// checkIsolation gives one partition or table a problem that nobody fixes, and checks that the others go on loading.
func (w *world) checkIsolation() {
	w.await("the replay", w.replayed)
	victim := w.partitions[1]
	others := slices.DeleteFunc(slices.Clone(w.partitions), func(p topic.Partition) bool { return p.Topic == "b" })
	f := valid
	if b := w.tables["b"]; w.route == oneTable || w.oneIn(2) {
		w.unattended = victim
		f = pick(w.scheduler, malformed, failsCheck)
		for _, name := range tableNames {
			w.alter(name, w.tables[name].nType(), true)
		}
		w.reach("one partition's problem")
	} else {
		b.broken = w.oneIn(2)
		b.tooManyParts = !b.broken
		w.reach("one table's problem")
	}
	w.logf("%s has a problem", victim)
	w.produce(victim, valid, "a")
	w.produce(victim, f, tableNames...)
	w.produce(victim, f, "b")
	for range 2 {
		for _, p := range others {
			w.produce(p, valid, "a")
		}
		w.awaitLoaded(others...)
	}
	w.unattended = topic.Partition{}
	w.tables["b"].broken = false
	w.tables["b"].tooManyParts = false
	w.awaitAllLoaded()
}

func (w *world) replayed() bool {
	return w.ledger.Replay == nil || w.offset(deadLetterPartition) >= w.ledger.Replay.Until
}

// replayAll ends with every well-formed message in its tables. One that was both loaded and made a
// dead letter, in whole or in part, lands twice here.
func (w *world) replayAll() {
	w.repair()
	// What was decoded before the repair may become a dead letter once more.
	for range 2 {
		w.replay()
		w.await("the replay", w.replayed)
	}
	w.await("the late inserts", func() bool { return !w.hasRunningInsert("") })
	w.checkAll()
}

// rewind is a user who empties the tables and loads it all again.
func (w *world) rewind() {
	w.setTarget(coordinator.Stopped)
	w.await("the stop", func() bool { return w.ledger.Settled() && len(w.plan.Tasks) == 0 })
	w.reach("rewind")
	for _, r := range w.rows {
		r.token = ""
		r.viewToken = ""
		r.message.deadLettered = false
	}
	for _, p := range w.partitions {
		w.setOffset(p, w.historyOf(p).start)
	}
	for _, p := range w.partitions {
		w.checked[p] = w.historyOf(p).start
	}
	w.ledger.Resets++
	for _, name := range tableNames {
		w.alter(name, "UInt8", true)
	}
	w.setTarget(coordinator.Running)
	w.awaitLoaded(w.partitions...)
}

// shutDown checks that idle workers give their memory back. synctest fails the test if a goroutine is left.
func (w *world) shutDown() {
	w.await("the frozen workers", func() bool { return !slices.ContainsFunc(w.workers, (*worker).frozen) })
	w.await("the memory to be given back", func() bool {
		return !slices.ContainsFunc(w.workers, func(k *worker) bool { return k.budget.Used() != 0 })
	})
	w.checkAll()
	for _, k := range w.workers {
		k.halt()
	}
	ended := make(chan struct{})
	go func() {
		w.goroutines.Wait()
		close(ended)
	}()
	w.runUntil(awaitTimeout, func() bool {
		for _, k := range w.workers {
			k.halt()
		}
		select {
		case <-ended:
			return true
		default:
			return false
		}
	})
}
