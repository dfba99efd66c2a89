package coordinator

import (
	"fmt"
	"testing"
)

func TestABackupLacksLaterWritesEvenAfterWritesOfItsOwn(t *testing.T) {
	backup := Runs{}.Next("a").Next("a")
	current, restored := backup.Next("a"), backup.Next("b").Next("b")
	if !current.Has("a", 3) || !restored.Has("a", 2) || restored.Has("a", 3) || current.Has("b", 3) {
		t.Errorf("current %+v, restored %+v", current, restored)
	}
}

func TestOldRunsAreDropped(t *testing.T) {
	var runs Runs
	for i := range maxRuns + 2 {
		runs = runs.Next(fmt.Sprint(i)).Next(fmt.Sprint(i))
	}
	if len(runs.Latest) != maxRuns || runs.Dropped != 4 || runs.Has("1", 4) || !runs.Has("2", 5) {
		t.Errorf("%+v", runs)
	}
}
