package console_test

import (
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestAHangingInsertAndAPauseAreNotShownAsFlow(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := newFixture(t, 1)
	proxy := chtest.NewProxy(t, r.db.URL)
	gate := chtest.NewGate(t)
	proxy.Inject(1, gate.Hold)
	r.create("events", proxy.URL)
	r.kafka.Send(t, "events", 0, `{"id": 1}`)
	r.see(".headline", "Records are waiting")
	r.see(".headline", "stalled", "has been under way for")
	testbed.Must(t, r.worker.SendCommand(t.Context(), "events", "pause"))
	r.see(".headline.warn", "pausing, stalled", "has been under way for")
	gate.Open()
	r.see(".headline", "Every connector is paused or stopped")
	r.kafka.Send(t, "events", 0, `{"id": 2}`)
	r.see(".tile", "age of the oldest: unknown")
	r.see("tr", "events", "s ago")
}
