package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
)

// drainTime is ample for the longest freeze, and for a caution after it.
const drainTime = 2 * tokenLife

// play runs a storm, and then checks that everything comes to rest as it should.
func (w *world) play() {
	for range 1 + w.rand.IntN(3) {
		w.startWorker()
	}
	w.operate()
	w.storm()
	w.finish()
	if w.oneIn(4) {
		w.isolate()
	}
	w.replayAll()
	if w.oneIn(10) {
		w.rewind()
		w.replayAll()
	}
	w.shutDown()
}

func (w *world) pass(d time.Duration) { w.runUntil(d, func() bool { return w.violation != nil }) }

func (w *world) await(what string, done func() bool) {
	if w.violation != nil || w.runUntil(drainTime, func() bool { return w.violation != nil || done() }) {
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

func (w *world) storm() {
	// Left alone, partitions stay where they first went.
	if w.oneIn(10) {
		w.await("the claims", func() bool { return len(w.ledger.Parked) == 0 })
		w.pass(w.upTo(time.Second))
	}
	w.stormy, w.moved = true, true
	for round := range 8 {
		w.after(w.upTo(time.Duration(1+round)*time.Second/2), w.upset)
		w.after(w.upTo(time.Duration(1+round)*time.Second/2), func() {
			for range 1 + w.rand.IntN(8) {
				if p := pick(w.scheduler, w.partitions...); w.oneIn(10) {
					w.append(p, nil, nil)
				} else if w.fault("bad record", 3) || w.oneIn(25) {
					w.produce(p, pick(w.scheduler, malformed, tooLarge, unwelcome, unwelcome), tableNames...)
				} else {
					w.produce(p, sound, tableNames...)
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
	w.pass(4*time.Second + w.upTo(4*time.Second))
	w.stormy = false
}

// upset does some of what the world does to a cluster, whatever step that is at.
func (w *world) upset() {
	for _, u := range []struct {
		kind string
		do   func()
	}{
		{"config change", w.configure},
		{"alter", func() { w.alterAtRandom(pick(w.scheduler, tableNames...)) }},
		{"restart", w.restartServer},
		{"another writer", w.flood},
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

// stopAndSetOffset sets one partition's offset to what it is, which forgets its rulings.
func (w *world) stopAndSetOffset() {
	w.setTarget(coordinator.Stopped)
	w.after(w.upTo(time.Second), func() {
		if p := pick(w.scheduler, w.partitions...); w.target == coordinator.Stopped && w.ledger.Settled() && w.gapAt(p, w.stored(p)) == nil {
			w.reach("offset set")
			w.setOffset(p, w.offset(p))
			w.ledger.Resets++
		}
		w.setTarget(coordinator.Running)
	})
}

// repair has the tables take all that is well formed.
func (w *world) repair() {
	for _, name := range tableNames {
		w.alter(name, "UInt16", false)
	}
}

// finish waits for all partitions. Only a repair gets a message through of which one table took a
// row before another was altered.
func (w *world) finish() {
	if w.route == byField {
		w.repair()
	}
	w.drain(w.partitions...)
}

func (w *world) drain(partitions ...topic.Partition) {
	w.await(fmt.Sprint(partitions), func() bool {
		return !slices.ContainsFunc(partitions, func(p topic.Partition) bool { return !w.atEnd(p) })
	})
}

// isolate leaves one partition with a trouble that nobody mends, and wants the others to flow.
func (w *world) isolate() {
	w.await("the replay", w.replayed)
	victim, others := w.partitions[1], slices.DeleteFunc(slices.Clone(w.partitions), func(p topic.Partition) bool { return p.Topic == "b" })
	f := sound
	if b := w.tables["b"]; w.route == oneTable || w.oneIn(2) {
		w.neglected, f = victim, pick(w.scheduler, malformed, unwelcome)
		for _, name := range tableNames {
			w.alter(name, w.tables[name].nType(), true)
		}
		w.reach("one partition's trouble")
	} else {
		b.broken = w.oneIn(2)
		b.crowded = !b.broken
		w.reach("one table's trouble")
	}
	w.logf("%s is in trouble", victim)
	w.produce(victim, sound, "a")
	w.produce(victim, f, tableNames...)
	w.produce(victim, f, "b")
	for range 2 {
		for _, p := range others {
			w.produce(p, sound, "a")
		}
		w.drain(others...)
	}
	w.neglected, w.tables["b"].broken, w.tables["b"].crowded = topic.Partition{}, false, false
	w.finish()
}

func (w *world) replayed() bool {
	return w.ledger.Replay == nil || w.offset(letterPartition) >= w.ledger.Replay.Until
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
	w.await("the late inserts", func() bool { return !w.busy("") })
	w.checkAll()
}

// rewind is a user who empties the tables and loads it all again.
func (w *world) rewind() {
	w.setTarget(coordinator.Stopped)
	w.await("the stop", func() bool { return w.ledger.Settled() && len(w.plan.Tasks) == 0 })
	w.reach("rewind")
	for _, r := range w.rows {
		r.token, r.viewToken, r.message.lettered = "", "", false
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
	w.drain(w.partitions...)
}

// shutDown checks that idle workers give their memory back. The bubble itself fails if a goroutine is left.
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
	w.runUntil(drainTime, func() bool {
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
