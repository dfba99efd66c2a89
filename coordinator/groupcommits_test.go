package coordinator

import (
	"testing"

	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

func TestAPartitionThatAnEarlierReleaseHasJustAddedNeedsNoCommit(t *testing.T) {
	loaded, added := topic.Partition{Topic: "t"}, topic.Partition{Topic: "t", Number: 1}
	ledger := Ledger{Held: map[int]assign.Set{0: {loaded, added}}}
	check := func(when string, wantAdded bool) {
		t.Helper()
		if !ledger.ExpectsCommit("g", loaded, 50) {
			t.Errorf("%s, a partition that has moved needs no commit", when)
		}
		if got := ledger.ExpectsCommit("g", added, 0); got != wantAdded {
			t.Errorf("%s, ExpectsCommit is %t for a partition that has not moved", when, got)
		}
	}
	check("without a list", false)
	ledger.TrackGroupCommits("g")
	check("once the list is started", false)
	ledger.AddGroupCommits("g", assign.Set{added})
	check("after its first commit", true)
}
