package configs

import (
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/coordinator"
)

func TestAnOlderStateDoesNotReplaceAConfig(t *testing.T) {
	stateWith := func(sequence uint64, topics string) *coordinator.State {
		connector := coordinator.Connector{Target: coordinator.Running, Config: map[string]string{"topics": topics}}
		return &coordinator.State{Sequence: sequence, Connectors: map[string]coordinator.Connector{"c": connector}}
	}
	cache := NewCache(connectors.Environment{}, hclog.NewNullLogger())
	newer := stateWith(3, "new")
	current := cache.Get(newer, "c")
	if old := cache.Get(stateWith(2, "old"), "c"); old.Stored["topics"] != "old" {
		t.Errorf("the older state gave the config %v", old.Stored)
	}
	cache.ForgetDeleted(&coordinator.State{Sequence: 1})
	if cache.Get(newer, "c") != current {
		t.Error("the config was parsed again, which restarts the connector's tasks")
	}
}
