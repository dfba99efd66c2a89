package simulation

import (
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
)

// locked changes what tasks read outside the scheduler's events.
func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func TestHostedServices(t *testing.T) {
	for _, s := range []scenario{
		{"an idle task asks ClickHouse nothing, and looks for a Kafka engine table before its next rows", oneTable, "all", func(w *world, _, _ *table) {
			w.send(a0, sound, "a")
			w.drain(a0)
			w.pass(5 * time.Second)
			before := w.questions.Load()
			w.pass(5 * time.Minute)
			if asked := w.questions.Load() - before; asked > 0 {
				w.violate("idle", "it asked %d questions", asked)
			}
			w.locked(func() { w.rival = fault.Setupf("%w", clickhouse.ErrKafkaEngineRunning) })
			m := w.send(a0, sound, "a")
			w.pass(time.Minute)
			if m.rows[0].token != "" {
				w.violate("idle", "a row was loaded beside the engine")
			}
			w.locked(func() { w.rival = nil })
			w.awaitRow(m.rows[0])
		}},
		{"a batch outwaits throttled commits", oneTable, "all", func(w *world, _, _ *table) {
			w.send(a0, sound, "a")
			w.drain(a0)
			w.locked(func() { w.throttle = 9 * time.Second })
			for range 3 {
				m := w.send(a0, sound, "a")
				w.pass(time.Minute)
				if retries := w.workers[0].meter.Counts().Retries; m.rows[0].token == "" || retries > 0 {
					w.violate("throttle", "the row has token %q after %d retries", m.rows[0].token, retries)
				}
			}
			w.locked(func() { w.throttle = 0 })
		}},
	} {
		t.Run(s.name, func(t *testing.T) {
			if v := simulate(t, 1, s.run).violation; v != nil {
				t.Fatalf("%s: %s", v.kind, v.text)
			}
		})
	}
}
