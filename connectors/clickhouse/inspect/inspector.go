// Package inspect works out and caches the state of each target table: its columns, whether it can be loaded exactly
// once, and what it remembers of tokens. It queries the server only when a caller needs a newer state.
package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

const (
	// maxStateAge is how long Inspect returns a cached state.
	maxStateAge = time.Second
	// maxTargets bounds the cache entries for tables that do not exist, whose names can come from messages.
	maxTargets = 2_000
	// maxRefreshed keeps the query for many tables within the server's max_query_size.
	maxRefreshed = 100
)

// Options say what to demand of tables.
type Options struct {
	// User and Settings are the connector's. They decide which clients can share an entry of Servers.
	User     string
	Settings map[string]string
	// ServerParses says that blocks hold whole messages, not columns that Millrace has encoded.
	ServerParses bool
	// AtLeastOnce accepts tables on which a resend may repeat rows.
	AtLeastOnce bool
	// Prepare allows running the ALTERs that preflight asks for, and turning on block numbers.
	Prepare bool
	// Log, if set, gets the failures of Prepare that do not stop loading.
	Log     func(message string)
	Servers *Servers
}

// Inspector reads table states, and shares them between callers. It is safe for concurrent use.
type Inspector struct {
	opts   Options
	client *transport.Client
	// servers has one element for each endpoint of the client, in the same order.
	servers []*Server

	mu      sync.Mutex
	targets map[dbname.Table]*target
	// tableLists has the databases in which a table was missing lately.
	tableLists map[string]*tableList
}

// target is the cache entry of one table.
type target struct {
	latest atomic.Pointer[cachedState]
	// lock guards the reader. It is a channel so that waiting for it can be cancelled.
	lock   chan struct{}
	reader tableReader
}

type cachedState struct {
	state TableState
	err   error
	// began is a time before the server was queried.
	began time.Time
}

// New returns an inspector without contacting any server.
func New(client *transport.Client, opts Options) *Inspector {
	in := &Inspector{opts: opts, client: client, targets: map[dbname.Table]*target{}, tableLists: map[string]*tableList{}}
	preparer := &preparer{log: opts.Log, lastAttempts: map[tableOnServer]time.Time{}}
	for _, e := range client.Endpoints {
		in.servers = append(in.servers, &Server{
			Endpoint:    e,
			opts:        opts,
			hasReplicas: len(client.Endpoints) > 1,
			cache:       opts.Servers.cacheFor(e.Address, opts),
			preparer:    preparer,
		})
	}
	preparer.servers = in.servers
	return in
}

// Servers returns one server for each address.
func (in *Inspector) Servers() []*Server { return in.servers }

// Failover is transport.Client.Failover for servers.
func (in *Inspector) Failover(ctx context.Context, do func(*Server) error) error {
	return in.client.Failover(ctx, func(e *transport.Endpoint) error { return do(in.serverAt(e)) })
}

func (in *Inspector) serverAt(e *transport.Endpoint) *Server {
	return in.servers[slices.Index(in.client.Endpoints, e)]
}

// Inspect returns a state that is at most a second old, and was read after since.
func (in *Inspector) Inspect(ctx context.Context, name dbname.Table, since time.Time) (TableState, error) {
	oldest := time.Now().Add(-maxStateAge)
	return in.cachedOrRead(ctx, name, func(c *cachedState) bool { return c.isAfter(since) && c.isAfter(oldest) })
}

func (c *cachedState) isAfter(t time.Time) bool { return c.began.After(t) }

func (c *cachedState) isMissing() bool { return errors.Is(c.err, column.ErrNoTable) }

// InspectNow returns a state that was read after the call began.
func (in *Inspector) InspectNow(ctx context.Context, name dbname.Table) (TableState, error) {
	return in.Inspect(ctx, name, time.Now())
}

// InspectForResend is InspectNow through an address whose tables still remember the tokens of then, if there is one.
// A lost reply moves the client on to the next replica, whose views may not recognize those tokens.
func (in *Inspector) InspectForResend(ctx context.Context, name dbname.Table, then dedup.State) (TableState, error) {
	state, err := in.InspectNow(ctx, name)
	if err != nil || len(then.Views) == 0 || then.CheckResendSafe(state.Dedup) == nil {
		return state, err
	}
	for _, server := range in.servers {
		if server == state.Server {
			continue
		}
		reader := tableReader{name: name}
		other, err := reader.readLoadable(ctx, server)
		if err == nil && then.CheckResendSafe(other.Dedup) == nil {
			in.client.Prefer(server.Endpoint)
			return in.InspectNow(ctx, name)
		}
	}
	return state, nil
}

// Table returns the columns of the latest state, however old it is. A cached error lasts only a second.
func (in *Inspector) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	oldest := time.Now().Add(-maxStateAge)
	state, err := in.cachedOrRead(ctx, name, func(c *cachedState) bool { return c.err == nil || c.isAfter(oldest) })
	return state.Table, err
}

func (in *Inspector) cachedOrRead(
	ctx context.Context, name dbname.Table, isUsable func(*cachedState) bool,
) (TableState, error) {
	if err := in.missingFromList(ctx, name, isUsable); err != nil {
		return TableState{}, err
	}
	t := in.target(name)
	if c := t.latest.Load(); c != nil && isUsable(c) {
		return c.state, c.err
	}
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return TableState{}, ctx.Err()
	}
	// Another caller may have read the table while this one waited.
	if c := t.latest.Load(); c != nil && isUsable(c) {
		return c.state, c.err
	}
	c := &cachedState{began: time.Now()}
	c.err = in.Failover(ctx, func(server *Server) (err error) {
		c.state, err = t.reader.readLoadable(ctx, server)
		return err
	})
	// If this caller was cancelled, its error must not reach the others.
	if ctx.Err() == nil {
		t.latest.Store(c)
	}
	if c.isMissing() {
		in.startListing(name.Database)
	}
	return c.state, c.err
}

func (in *Inspector) target(name dbname.Table) *target {
	in.mu.Lock()
	defer in.mu.Unlock()
	if t := in.targets[name]; t != nil {
		return t
	}
	if len(in.targets) >= maxTargets {
		maps.DeleteFunc(in.targets, func(_ dbname.Table, t *target) bool {
			c := t.latest.Load()
			return c != nil && c.isMissing()
		})
	}
	t := &target{lock: make(chan struct{}, 1), reader: tableReader{name: name}}
	in.targets[name] = t
	return t
}

// Invalidate makes the next caller read the table again.
func (in *Inspector) Invalidate(name dbname.Table) { in.target(name).latest.Store(nil) }
