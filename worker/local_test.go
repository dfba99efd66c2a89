package worker

import (
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/coordinator"
)

func TestAnOlderStateDoesNotReplaceAConfig(t *testing.T) {
	stateWith := func(sequence uint64, topics string) *coordinator.State {
		connector := coordinator.Connector{Target: coordinator.Running, Config: map[string]string{"topics": topics}}
		return &coordinator.State{Sequence: sequence, Connectors: map[string]coordinator.Connector{"c": connector}}
	}
	ls := &locals{log: hclog.NewNullLogger(), byName: map[string]*local{}}
	newer := stateWith(3, "new")
	current := ls.get(newer, "c")
	if old := ls.get(stateWith(2, "old"), "c"); old.stored["topics"] != "old" {
		t.Errorf("the older state gave the config %v", old.stored)
	}
	ls.forgetDeleted(&coordinator.State{Sequence: 1})
	if ls.get(newer, "c") != current {
		t.Error("the config was parsed again, which restarts the connector's tasks")
	}
}
