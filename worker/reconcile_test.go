package worker

import (
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/testbed/etcdtest"
)

func TestPlannedTasksFollowThePlanTheTargetAndTheConfig(t *testing.T) {
	log := hclog.NewNullLogger()
	w := New(coordinator.New(etcdtest.New(t), "test", log), Options{ID: "a", Log: log})
	config := map[string]string{
		"name": "c", "topics": "kept", "kafka.brokers": "127.0.0.1:1", "clickhouse.url": "http://127.0.0.1:1",
	}
	state := &coordinator.State{
		Connectors: map[string]coordinator.Connector{"c": {Target: coordinator.Running, Config: config}},
		Plans: map[string]assign.Plan{"c": {Tasks: []assign.Task{
			{ID: 0, Worker: "b"},
			{ID: 1, Worker: "a", Partitions: assign.Set{{Topic: "kept"}, {Topic: "removed"}}},
		}}},
	}
	id := taskID{connector: "c", number: 1}
	planned := w.plannedTasks(state)
	assignment := planned[id].subscribedAssignment()
	if len(planned) != 1 || !assignment.Replays || !slices.Equal(assignment.Partitions, assign.Set{{Topic: "kept"}}) {
		t.Errorf("%d tasks are planned, and task 1 gets %+v", len(planned), assignment)
	}

	state.Connectors["c"] = coordinator.Connector{Target: coordinator.Paused, Config: config}
	assignment = w.plannedTasks(state)[id].subscribedAssignment()
	if assignment.Replays || len(assignment.Partitions) > 0 {
		t.Errorf("the task of a paused connector gets %+v", assignment)
	}
}
