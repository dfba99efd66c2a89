package faults

import (
	"fmt"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestAnUpgradeNeedsNoOperator(t *testing.T) {
	const from, to = "24.8", "25.8"
	testbed.Slow(t)
	if chtest.ChosenRelease() != to {
		t.Skip("upgrades ClickHouse to " + to + ": set MILLRACE_TEST_CLICKHOUSE_RELEASE to that")
	}
	layouts, lossOf := withEach(losses,
		layout{name: "plain"},
		layout{name: "plain with a summing view", summing: true},
		layout{name: "Null with a summing view", null: true, summing: true},
		layout{name: "Replicated with a summing view", replicated: true, summing: true})
	u := newUnattended(t, chtest.Options{Release: from}, 10000, layouts)

	for i, server := range u.servers {
		if server.AtLeast(t, to) {
			t.Fatalf("server %d is on %s before its upgrade", i+1, to)
		}
		testbed.Must(t, server.SetRelease(t.Context(), to))
		u.moveTo(i, func() {})
		hangUp := u.lose(lossOf)
		testbed.Must(t, server.Stop())
		u.start(i, hangUp)
		if !server.AtLeast(t, to) {
			t.Fatalf("server %d is not on %s after its upgrade", i+1, to)
		}
		u.catchUp(fmt.Sprintf("the upgrade of server %d", i+1), false)
	}
	u.verify()
}
