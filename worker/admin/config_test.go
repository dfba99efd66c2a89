package admin_test

import (
	"testing"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/worker/admin"
	"millrace/worker/api"
)

func TestPutCreatesAndMerges(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	merge := admin.Change{
		Name: f.name, Merge: true, Config: map[string]string{"tasks.max": "2"}, Remove: []string{"batch.max.ms"},
	}
	_, _, err := f.Put(ctx, merge)
	wantReason(t, err, api.NotFound, "not found")
	wantError(t, f.create(f.name, "clickhouse.table", "absent"), "absent")
	wantReason(t, f.create(f.name, "name", "other"), api.Invalid, "doesn't match")

	testbed.Must(t, f.create(f.name))
	wantReason(t, f.create(f.name), api.Conflict, "already exists")
	info, created, err := f.Put(ctx, merge)
	testbed.Must(t, err)
	_, keptRemovedKey := info.Config["batch.max.ms"]
	if created || keptRemovedKey || info.Config["tasks.max"] != "2" || info.Config["topics"] != f.topic {
		t.Errorf("the merge gives %v, and created is %t", info.Config, created)
	}
}

func TestCheckStoresNothing(t *testing.T) {
	f := newFixture(t)
	diff, err := f.Check(t.Context(), f.config(f.name))
	testbed.Must(t, err)
	if diff.Exists || len(diff.Problems) > 0 || len(diff.NewFeeds[f.topic]) != 1 {
		t.Errorf("checking a new config gives %+v", diff)
	}
	_, err = f.Info(t.Context(), f.name)
	wantReason(t, err, api.NotFound, "not found")

	testbed.Must(t, f.create(f.name))
	diff, err = f.Check(t.Context(), f.config(f.name, "batch.max.ms", "soon"))
	testbed.Must(t, err)
	if !diff.Exists || len(diff.Changes) != 1 || len(diff.Problems) != 1 || diff.Problems[0].Key != "batch.max.ms" {
		t.Errorf("checking a wrong change gives %+v", diff)
	}
}

func TestASecondConnectorMustTakeOverFromTheFirst(t *testing.T) {
	f := newFixture(t)
	second := f.name + "b"
	testbed.Must(t, f.create(f.name))
	f.send(`{"id": 1}`)
	f.awaitRows(1)
	wantError(t, f.create(second), "its rows would come twice")
	wantError(t, f.create(second, "start.from", "connector:"+f.name), "is not STOPPED")
	wantReason(t, f.CommitFinalOffsets(t.Context(), f.name), api.Conflict, "not STOPPED yet")

	f.stop()
	testbed.Must(t, f.CommitFinalOffsets(t.Context(), f.name))
	testbed.Must(t, f.Delete(t.Context(), f.name))
	wantReason(t, f.SetTarget(t.Context(), f.name, coordinator.Running), api.NotFound, "not found")
	wantError(t, f.create(second), "the deleted connector")

	f.send(`{"id": 2}`)
	testbed.Must(t, f.create(second, "start.from", "connector:"+f.name))
	testbed.Eventually(t, "the second row lands", func() bool { return f.db.Int("SELECT max(id) FROM t") == 2 })
	if rows := f.db.Int("SELECT count() FROM t"); rows != 2 {
		t.Errorf("2 records gave %d rows", rows)
	}
}
