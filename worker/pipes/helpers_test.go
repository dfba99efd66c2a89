package pipes

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/worker/api"
	"millrace/worker/budget"
)

// fixture is a Worker whose cluster has one connector, "c". Its database has the table events, with three rows.
type fixture struct {
	t       *testing.T
	db      *chtest.DB
	cluster *coordinator.Cluster
	budget  *budget.Budget
	pipes   *Pipes
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixtureOn(t, chtest.NewDB(t))
}

func newFixtureOn(t *testing.T, db *chtest.DB) *fixture {
	f := &fixture{
		t:       t,
		db:      db,
		cluster: coordinator.New(etcdtest.New(t), "default", hclog.NewNullLogger()),
		budget:  budget.New(256 << 20),
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		if err := f.cluster.Watch(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		if used := f.budget.Used(); used != 0 {
			t.Errorf("%d bytes were not given back", used)
		}
	})
	f.db.Exec("CREATE TABLE events (id UInt64) ENGINE Memory", "INSERT INTO events VALUES (1), (2), (3)")
	f.setConnector(f.db.URL)
	f.pipes = New(f, connectors.Environment{})
	return f
}

func (f *fixture) Cluster() *coordinator.Cluster { return f.cluster }
func (f *fixture) Memory() *budget.Budget        { return f.budget }

func (f *fixture) State(ctx context.Context) (*coordinator.State, error) { return f.cluster.Sync(ctx) }

func (f *fixture) SeenConfig(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, err := f.State(ctx)
	if err != nil {
		return nil, nil, err
	}
	if state.Connectors[name].Target == "" {
		return nil, nil, api.NoConnector(name)
	}
	config, problems := connectors.Environment{}.Parse(state.Connectors[name].Config)
	return config, state, problems.Err()
}

func (f *fixture) setConnector(clickhouseURL string) {
	unusedAddr, err := testbed.FreeAddr()
	testbed.Must(f.t, err)
	testbed.Must(f.t, f.cluster.EditConnector(f.t.Context(), "c", func(c *coordinator.Connector) error {
		c.Target = coordinator.Running
		c.Config = map[string]string{
			"name":                "c",
			"topics":              "events",
			"kafka.brokers":       unusedAddr,
			"clickhouse.url":      clickhouseURL,
			"clickhouse.database": f.db.Name,
		}
		return nil
	}))
}

func (f *fixture) put(d Definition) {
	f.t.Helper()
	_, _, err := f.pipes.Put(f.t.Context(), d)
	testbed.Must(f.t, err)
}

// run calls the pipe "p" with the values of a URL's query.
func (f *fixture) run(query string, trusted bool) (result string, err error) {
	given, err := url.ParseQuery(query)
	testbed.Must(f.t, err)
	call := Call{Pipe: "p", Format: "TabSeparated", Values: given, Trusted: trusted}
	err = f.pipes.Run(f.t.Context(), call, func(data []byte) { result = string(data) })
	return result, err
}

func (f *fixture) wantResult(query, want string) {
	f.t.Helper()
	if got, err := f.run(query, false); err != nil || got != want {
		f.t.Errorf("?%s gives %q, %v; want %q", query, got, err, want)
	}
}

// pipe returns the definition of a pipe "p" on connector "c".
func pipe(sql string) Definition { return Definition{Name: "p", Connector: "c", SQL: sql} }

func wantError(t *testing.T, err error, reason api.Reason, message string) {
	t.Helper()
	got, ok := errors.AsType[*api.Error](err)
	if !ok || got.Reason != reason || !strings.Contains(got.Message, message) {
		t.Errorf("got %#v, want the reason %s and %q", err, reason, message)
	}
}
