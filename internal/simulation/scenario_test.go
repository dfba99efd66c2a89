package simulation

import (
	"testing"
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
)

var a0, b0 = topic.Partition{Topic: "a"}, topic.Partition{Topic: "b"}

// scenario is a coincidence that random schedules seldom meet. It starts with one worker and tables
// that take all rows, and ends with the checks of every schedule.
type scenario struct {
	name, route, tolerance string
	play                   func(w *world, a, b *table)
}

func (w *world) awaitRow(r *row) { w.await("a row", func() bool { return r.token != "" }) }

var scenarios = []scenario{
	{"a record that may have landed is not skipped", oneTable, "none", func(w *world, a, _ *table) {
		w.alter("a", "UInt8", false)
		m := w.send(a0, tooLarge, "a")
		w.pass(time.Second)
		w.forced["cut reply"] = 1
		w.repair()
		w.awaitRow(m.rows[0])
		a.broken = true
	}},
	{"a new constraint makes no dead letter of a record that may have landed", oneTable, "all", func(w *world, _, _ *table) {
		w.forced["cut reply"] = 1
		w.awaitRow(w.send(a0, unwelcome, "a").rows[0])
		w.alter("a", "UInt16", true)
	}},
	{"nor does one that was dropped and added again", oneTable, "all", func(w *world, a, _ *table) {
		a.check, w.forced["cut reply"] = "kept", 2
		m := w.send(a0, unwelcome, "a")
		w.await("the first refusal", func() bool { return w.forced["cut reply"] == 1 })
		a.check = ""
		w.awaitRow(m.rows[0])
		a.check = "kept"
	}},
	{"a message that one table refuses lands in no other", byField, "all", func(w *world, _, _ *table) {
		w.alter("b", "UInt16", true)
		w.send(a0, unwelcome, "a", "b")
		w.drain(a0)
	}},
	{"a message that one table has taken becomes no dead letter", byField, "all", func(w *world, _, b *table) {
		b.crowded = true
		w.awaitRow(w.send(a0, unwelcome, "a", "b").rows[0])
		w.alter("b", "UInt16", true)
		b.crowded = false
	}},
	{"a table's change takes no row from another", byField, "all", func(w *world, a, _ *table) {
		a.crowded = true
		w.awaitRow(w.send(a0, tooLarge, "a", "b").rows[1])
		w.alter("b", "UInt8", false)
		w.replaceTasks()
		w.pass(time.Second)
		a.crowded = false
	}},
	{"a table's trouble holds back no marker of another partition", byHeader, "all", func(w *world, _, b *table) {
		b.crowded = true
		w.send(b0, sound, "b")
		w.append(a0, nil, nil)
		w.drain(a0)
	}},
	{"a dead letter that is refused holds back no other", oneTable, "all", func(w *world, _, _ *table) {
		w.neglected = b0
		w.send(b0, malformed, "a")
		w.send(a0, malformed, "a")
		w.drain(a0)
	}},
	{"a ruling that is forgotten leaves no dead letter", oneTable, "all", func(w *world, a, _ *table) {
		w.alter("a", "UInt8", false)
		w.send(a0, tooLarge, "a")
		w.send(a0, sound, "a")
		a.crowded = true
		w.pass(time.Second)
		w.setTarget(coordinator.Stopped)
		w.await("the stop", func() bool { return w.ledger.Settled() })
		w.park(a0, w.offset(a0))
		w.repair()
		w.setTarget(coordinator.Running)
	}},
	{"a replay goes on when its end moves", oneTable, "all", func(w *world, _, _ *table) {
		for range 30 {
			w.send(a0, malformed, "a")
		}
		w.drain(a0)
		w.replay()
		for until := range int64(30) {
			w.ledger.Replay = &coordinator.Replay{Topic: letterTopic, Until: until + 1}
			w.changed()
			w.pass(w.upTo(4 * time.Millisecond))
		}
		w.await("the replay", w.replayed)
	}},
	{"the token of a late insert stays in the window", oneTable, "all", func(w *world, _, _ *table) {
		w.forced["late insert"] = 1
		w.awaitRow(w.send(a0, sound, "a").rows[0])
		w.set(map[string]string{"batch.max.rows": "1"})
		for range window + 1 {
			w.send(a0, sound, "a")
		}
	}},
}

// replaceTasks has the workers start their tasks again, with new clients.
func (w *world) replaceTasks() { w.set(nil) }

func TestScenarios(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			for seed := uint64(1); seed <= 8; seed++ {
				if v := simulate(t, seed, s.run).violation; v != nil {
					t.Fatalf("seed %d: %s: %s", seed, v.kind, v.text)
				}
			}
		})
	}
}

func (s scenario) run(w *world) {
	w.route, w.tight, w.moved = s.route, false, true
	w.set(map[string]string{"clickhouse.table": s.route, "errors.tolerance": s.tolerance, "batch.max.rows": "1000", "batch.max.ms": "70"})
	w.repair()
	w.startWorker()
	a, b := w.tables["a"], w.tables["b"]
	s.play(w, a, b)
	w.operate()
	w.pass(10 * time.Second)
	a.broken, a.crowded, b.crowded, w.neglected = false, false, false, topic.Partition{}
	w.finish()
	w.replayAll()
	w.shutDown()
}
