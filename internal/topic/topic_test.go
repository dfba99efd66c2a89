package topic

import "testing"

func TestABoundOnAnEpochIsBelowNoEpochAndReadsBack(t *testing.T) {
	for _, epoch := range []int32{0, 1, 1000} {
		bound := EpochAtMost(epoch)
		if got := (Position{Epoch: bound}).LatestEpoch(); bound >= NoEpoch || got != epoch {
			t.Errorf("epoch %d has the bound %d, which reads back as %d", epoch, bound, got)
		}
	}
	if got := (Position{Epoch: EpochAtMost(NoEpoch)}).LatestEpoch(); got != NoEpoch {
		t.Errorf("an unknown epoch reads back as %d", got)
	}
}

func TestPartitionsSortByTopicAndThenByNumber(t *testing.T) {
	sorted := []Partition{{"a", 2}, {"a", 10}, {"b", 0}}
	for i, p := range sorted[1:] {
		if sorted[i].Compare(p) >= 0 {
			t.Errorf("%s does not come before %s", sorted[i], p)
		}
	}
}
