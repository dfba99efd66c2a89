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
	{
		name:  "a record that may have landed is not skipped",
		route: oneTable, tolerance: "none",
		play: func(w *world, a, _ *table) {
			w.alter("a", "UInt8", false)
			m := w.send(a0, overflowing, "a")
			w.runFor(time.Second)
			w.forced["cut reply"] = 1
			w.repair()
			w.awaitRow(m.rows[0])
			a.broken = true
		},
	},
	{
		name:  "a new constraint makes no dead letter of a record that may have landed",
		route: oneTable, tolerance: "all",
		play: func(w *world, _, _ *table) {
			w.forced["cut reply"] = 1
			w.awaitRow(w.send(a0, failsCheck, "a").rows[0])
			w.alter("a", "UInt16", true)
		},
	},
	{
		name:  "nor does a constraint that was dropped and added again",
		route: oneTable, tolerance: "all",
		play: func(w *world, a, _ *table) {
			a.check = "kept"
			w.forced["cut reply"] = 2
			m := w.send(a0, failsCheck, "a")
			w.await("the first refusal", func() bool { return w.forced["cut reply"] == 1 })
			a.check = ""
			w.awaitRow(m.rows[0])
			a.check = "kept"
		},
	},
	{
		name:  "a message that one table refuses lands in no other",
		route: byField, tolerance: "all",
		play: func(w *world, _, _ *table) {
			w.alter("b", "UInt16", true)
			w.send(a0, failsCheck, "a", "b")
			w.awaitLoaded(a0)
		},
	},
	{
		name:  "a message that one table has taken becomes no dead letter",
		route: byField, tolerance: "all",
		play: func(w *world, _, b *table) {
			b.tooManyParts = true
			w.awaitRow(w.send(a0, failsCheck, "a", "b").rows[0])
			w.alter("b", "UInt16", true)
			b.tooManyParts = false
		},
	},
	{
		name:  "a table's change takes no row from another",
		route: byField, tolerance: "all",
		play: func(w *world, a, _ *table) {
			a.tooManyParts = true
			w.awaitRow(w.send(a0, overflowing, "a", "b").rows[1])
			w.alter("b", "UInt8", false)
			w.replaceTasks()
			w.runFor(time.Second)
			a.tooManyParts = false
		},
	},
	{
		name:  "a table's problem holds back no marker of another partition",
		route: byHeader, tolerance: "all",
		play: func(w *world, _, b *table) {
			b.tooManyParts = true
			w.send(b0, valid, "b")
			w.append(a0, nil, nil)
			w.awaitLoaded(a0)
		},
	},
	{
		name:  "a dead letter that is refused holds back no other",
		route: oneTable, tolerance: "all",
		play: func(w *world, _, _ *table) {
			w.unattended = b0
			w.send(b0, malformed, "a")
			w.send(a0, malformed, "a")
			w.awaitLoaded(a0)
		},
	},
	{
		name:  "a bad offset that a reset forgets leaves no dead letter",
		route: oneTable, tolerance: "all",
		play: func(w *world, a, _ *table) {
			w.alter("a", "UInt8", false)
			w.send(a0, overflowing, "a")
			w.send(a0, valid, "a")
			a.tooManyParts = true
			w.runFor(time.Second)
			w.setTarget(coordinator.Stopped)
			w.await("the stop", func() bool { return w.ledger.Settled() })
			w.park(a0, w.offset(a0))
			w.repair()
			w.setTarget(coordinator.Running)
		},
	},
	{
		name:  "a replay goes on when its end moves",
		route: oneTable, tolerance: "all",
		play: func(w *world, _, _ *table) {
			for range 30 {
				w.send(a0, malformed, "a")
			}
			w.awaitLoaded(a0)
			w.replay()
			for until := range int64(30) {
				w.ledger.Replay = &coordinator.Replay{Topic: deadLetterTopic, Until: until + 1}
				w.changed()
				w.runFor(w.upTo(4 * time.Millisecond))
			}
			w.await("the replay", w.replayed)
		},
	},
	{
		name:  "the token of a late insert stays in the window",
		route: oneTable, tolerance: "all",
		play: func(w *world, _, _ *table) {
			w.forced["late insert"] = 1
			w.awaitRow(w.send(a0, valid, "a").rows[0])
			w.setConfig(map[string]string{"batch.max.rows": "1"})
			for range window + 1 {
				w.send(a0, valid, "a")
			}
		},
	},
}

// replaceTasks has the workers start their tasks again, with new clients.
func (w *world) replaceTasks() { w.setConfig(nil) }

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
	w.route = s.route
	w.lowMemory = false
	w.moved = true
	w.setConfig(map[string]string{
		"clickhouse.table": s.route, "errors.tolerance": s.tolerance, "batch.max.rows": "1000", "batch.max.ms": "70",
	})
	w.repair()
	w.startWorker()
	a, b := w.tables["a"], w.tables["b"]
	s.play(w, a, b)
	w.operate()
	w.runFor(10 * time.Second)
	a.broken = false
	a.tooManyParts = false
	b.tooManyParts = false
	w.unattended = topic.Partition{}
	w.awaitAllLoaded()
	w.replayAll()
	w.shutDown()
}
