// The race detector shuffles the order in which goroutines start, which request.goroutineOrder relies on.
//go:build !race

package simulation

import (
	"slices"
	"strings"
	"testing"
)

func TestASeedGivesOneTrace(t *testing.T) {
	for seed := uint64(1); seed <= *schedules/25; seed++ {
		// Which goroutine gets the last bytes of a full budget depends on which runs first.
		if newWorld(seed).lowMemory {
			continue
		}
		first, second := simulate(t, seed, traced).trace, simulate(t, seed, traced).trace
		i := 0
		for i < min(len(first), len(second)) && first[i] == second[i] {
			i++
		}
		if !slices.Equal(first, second) {
			around := func(trace []string) string { return strings.Join(trace[max(i-6, 0):min(i+3, len(trace))], "\n") }
			t.Errorf("seed %d gave\n%s\nand then\n%s", seed, around(first), around(second))
		}
	}
}
