package simulation

import (
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
)

// locked makes a change under the lock, for fields that tasks read outside the scheduler's events.
func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func TestHostedServices(t *testing.T) {
	for _, s := range []scenario{
		{
			name:  "an idle task sends no query, and checks for a Kafka engine table before its next rows",
			route: oneTable, tolerance: "all",
			play: func(w *world, _, _ *table) {
				w.send(a0, valid, "a")
				w.awaitLoaded(a0)
				w.runFor(5 * time.Second)
				before := w.queries.Load()
				w.runFor(5 * time.Minute)
				if n := w.queries.Load() - before; n > 0 {
					w.violate("idle", "it sent %d queries", n)
				}
				w.locked(func() { w.kafkaEngineErr = fault.Setupf("%w", clickhouse.ErrKafkaEngineRunning) })
				m := w.send(a0, valid, "a")
				w.runFor(time.Minute)
				if m.rows[0].token != "" {
					w.violate("idle", "a row was loaded beside the engine")
				}
				w.locked(func() { w.kafkaEngineErr = nil })
				w.awaitRow(m.rows[0])
			},
		},
		{
			name:  "a batch waits for throttled commits",
			route: oneTable, tolerance: "all",
			play: func(w *world, _, _ *table) {
				w.send(a0, valid, "a")
				w.awaitLoaded(a0)
				w.locked(func() { w.throttle = 9 * time.Second })
				for range 3 {
					m := w.send(a0, valid, "a")
					w.runFor(time.Minute)
					if retries := w.workers[0].metrics.Counts().Retries; m.rows[0].token == "" || retries > 0 {
						w.violate("throttle", "the row has token %q after %d retries", m.rows[0].token, retries)
					}
				}
				w.locked(func() { w.throttle = 0 })
			},
		},
	} {
		t.Run(s.name, func(t *testing.T) {
			if v := simulate(t, 1, s.run).violation; v != nil {
				t.Fatalf("%s: %s", v.kind, v.text)
			}
		})
	}
}
