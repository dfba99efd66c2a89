package overlap

import (
	"testing"

	"millrace/coordinator"
)

func feedInto(table string, state coordinator.FeedState) coordinator.Feed {
	target := &coordinator.Destination{TablePattern: coordinator.TablePattern{Database: "db", Name: table}}
	return coordinator.Feed{Topic: "events", Target: target, FeedState: state}
}

func TestWhichFeedsOverlap(t *testing.T) {
	current := coordinator.FeedState{}
	past := coordinator.FeedState{Past: true}
	takenOver := coordinator.FeedState{Past: true, TakenBy: "next"}
	loaded := coordinator.Ledger{Resets: 1}
	for name, c := range map[string]struct {
		other  coordinator.Feed
		ledger coordinator.Ledger
		empty  bool
		want   bool
	}{
		"a current feed":                     {other: feedInto("t", current), empty: true, want: true},
		"a current feed into another table":  {other: feedInto("u", current)},
		"a past feed that has loaded":        {other: feedInto("t", past), ledger: loaded, want: true},
		"a past feed that never loaded":      {other: feedInto("t", past)},
		"a past feed into an emptied table":  {other: feedInto("t", past), ledger: loaded, empty: true},
		"a past feed that has been taken on": {other: feedInto("t", takenOver), ledger: loaded},
	} {
		wanted := WantedFeed{Feed: feedInto("t", current), empty: c.empty}
		if got := overlaps(c.ledger, c.other, wanted); got != c.want {
			t.Errorf("%s: overlaps is %t", name, got)
		}
	}
}
