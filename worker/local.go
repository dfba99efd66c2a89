package worker

import (
	"maps"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/task"
)

// local is what this worker makes of one connector. It is replaced, never changed.
type local struct {
	stored map[string]string
	// config holds the values that are right even if err says that others are not.
	config *connectors.Config
	err    error
	meter  *task.Metrics
}

// locals parses each connector's config once, and keeps its meter.
type locals struct {
	env connectors.Environment
	log hclog.Logger

	mu     sync.Mutex
	byName map[string]*local
	// latest is the newest state met. A caller with an older one must not put an old config back,
	// which would restart the connector's tasks.
	latest *coordinator.State
	// troubles holds what keeps the leader from finding a connector's partitions.
	troubles map[string]task.Problem
}

func (ls *locals) get(state *coordinator.State, name string) *local {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	stored, l := state.Connectors[name].Config, ls.byName[name]
	switch {
	case l == nil:
		l = ls.parse(stored, task.NewMetrics(ls.log.With("connector", name)))
	case !maps.Equal(l.stored, stored):
		l = ls.parse(stored, l.meter)
	}
	if ls.meet(state); maps.Equal(stored, ls.latest.Connectors[name].Config) {
		ls.byName[name] = l
	}
	return l
}

func (ls *locals) meet(state *coordinator.State) {
	if ls.latest == nil || state.Sequence > ls.latest.Sequence {
		ls.latest = state
	}
}

// meter returns nil for a connector that this worker has not met.
func (ls *locals) meter(name string) *task.Metrics {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byName[name]; l != nil {
		return l.meter
	}
	return nil
}

func (ls *locals) parse(stored map[string]string, meter *task.Metrics) *local {
	config, problems := ls.env.Parse(stored)
	return &local{stored, config, problems.Err(), meter}
}

// reread parses again the configs that refer to files, which may have rotated. One that no longer
// parses stays as it was: its files may be halfway through that.
func (ls *locals) reread() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for name, l := range ls.byName {
		if !refersToFile(l.stored) && !refersToFile(ls.env.Defaults) {
			continue
		}
		if fresh := ls.parse(l.stored, l.meter); fresh.err == nil && (l.err != nil || !fresh.config.Equal(l.config)) {
			ls.byName[name] = fresh
		}
	}
}

func refersToFile(config map[string]string) bool {
	for _, value := range config {
		if strings.Contains(value, "${file:") {
			return true
		}
	}
	return false
}

func (ls *locals) forgetDeleted(state *coordinator.State) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.meet(state)
	maps.DeleteFunc(ls.byName, func(name string, _ *local) bool { return ls.latest.Connectors[name].Target == "" })
}

func (ls *locals) setTrouble(name string, trouble task.Problem) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.troubles == nil {
		ls.troubles = map[string]task.Problem{}
	}
	if ls.troubles[name] = trouble; trouble.Text == "" {
		delete(ls.troubles, name)
	}
}

func (ls *locals) trouble(name string) task.Problem {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.troubles[name]
}
