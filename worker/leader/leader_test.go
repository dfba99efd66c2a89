package leader

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/status"
)

// stateOnly gives views without reports.
type stateOnly struct{ cluster *coordinator.Cluster }

func (s stateOnly) View(context.Context, api.Query) status.View {
	state, _ := s.cluster.State()
	return status.View{State: state}
}

func TestAConnectorWithAnInvalidConfigIsReportedAndCanBeDeleted(t *testing.T) {
	ctx, log := t.Context(), hclog.NewNullLogger()
	cluster := coordinator.New(etcdtest.New(t), "test", log)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = cluster.Watch(ctx) })
	_, err := cluster.Await(ctx, (*coordinator.State).Known)
	testbed.Must(t, err)
	session, err := cluster.Join(ctx, "a", coordinator.Member{}, time.Hour)
	testbed.Must(t, err)
	cache := configs.NewCache(connectors.Environment{}, log)
	l := New(Options{ID: "a", Cluster: cluster, Configs: cache, Viewer: stateOnly{cluster}, Log: log})
	running.Go(func() { l.Run(ctx, session) })

	setTarget := func(target coordinator.Target) {
		testbed.Must(t, cluster.EditConnector(ctx, "c", func(c *coordinator.Connector) error {
			c.Config = map[string]string{"name": "c"}
			c.Target = target
			return nil
		}))
	}
	setTarget(coordinator.Running)
	testbed.Eventually(t, "the leader reports the config", func() bool { return l.Problem("c").Text != "" })
	setTarget(coordinator.Deleted)
	testbed.Eventually(t, "the connector and its problem are gone", func() bool {
		state, _ := cluster.State()
		return !configs.Exists(state, "c") && l.Problem("c").Text == ""
	})
}
