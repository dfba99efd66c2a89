package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/retry"
)

const (
	// maxRounds bounds the snapshots of one reading. Each goes one table, view or shard deeper.
	maxRounds = 100
	// minUptime is how many seconds a server must have run before a later restart is sure to be noticed.
	minUptime     = 2
	uptimePoll    = 250 * time.Millisecond
	maxNameLength = 1 << 10
)

// tableReader reads one target table. It keeps what makes the next reading cheap, and checks everything again each
// time. It is not safe for concurrent use.
type tableReader struct {
	name dbname.Table

	// lookups lists the lookups that the last reading needed.
	lookups catalog.Lookups
	// preloaded, if set, is used in place of the next query.
	preloaded   *catalog.Snapshot
	definitions catalog.Definitions
	table       *column.Table
	// tableKey holds everything that table was made from.
	tableKey string
	// accessDenied is set once an at-least-once connector turns out to lack a grant. From then on only the table itself
	// is read, without its views and shards.
	accessDenied error
	balancer     balancerCheck
	views        viewHistory
}

// readLoadable returns a state that is safe to insert with, after running the ALTERs that Options.Prepare allows.
func (r *tableReader) readLoadable(ctx context.Context, server *Server) (TableState, error) {
	state, err := r.read(ctx, server)
	if err == nil && server.opts.Prepare {
		state, err = server.preparer.prepare(ctx, state, func() (TableState, error) { return r.read(ctx, server) })
	}
	if err == nil && !server.opts.AtLeastOnce {
		err = errors.Join(state.preflight.problems...)
	}
	if err != nil {
		return TableState{}, err
	}
	return state, nil
}

// read returns a state whose preflight may have found problems.
func (r *tableReader) read(ctx context.Context, server *Server) (TableState, error) {
	p, err := r.readUntilStable(ctx, server)
	if server.opts.AtLeastOnce && transport.HasCode(err, transport.CodeAccessDenied) && r.accessDenied == nil {
		r.accessDenied = err
		r.lookups = nil
		p, err = r.readUntilStable(ctx, server)
	}
	if err != nil {
		return TableState{}, err
	}
	if p.Root.Engine == "Kafka" {
		return TableState{}, fault.Setupf("%s is a Kafka engine table, which would write the rows back to Kafka; "+
			"load into the table that its view feeds, or run the SQL that `millrace import` wrote", p.Root)
	}
	release, err := server.releaseFor(ctx, p.Root.Server.Version)
	if err != nil {
		return TableState{}, err
	}
	state := TableState{Dedup: p.dedupState(), Server: server, Release: release, Graph: p.Graph, preflight: p}
	state.SplitsRows = slices.ContainsFunc(p.lineage.inputs, func(input string) bool { return input != "" })
	state.Dedup.ReceiveSeconds = release.ReceiveSeconds()
	if !state.Dedup.Unproven {
		state.Dedup.Views, err = r.views.read(ctx, server, p.Nodes)
		if err != nil {
			return TableState{}, err
		}
	}
	if err := r.updateTable(ctx, state); err != nil {
		return TableState{}, err
	}
	state.Table = r.table
	return state, nil
}

// updateTable describes the columns again if something that they depend on has changed. It keeps the old pointer if
// the result is the same, because callers rebuild their encoders when they see a new one.
func (r *tableReader) updateTable(ctx context.Context, s TableState) error {
	batchTimeColumns := slices.Sorted(maps.Keys(s.preflight.lineage.batchTimeColumns))
	key := s.Dedup.Definition + strings.Join(batchTimeColumns, "\x00") + fmt.Sprint(partitionAndTTLColumns(s.Graph)) +
		s.Release.TimeFormat() + s.Release.Version
	if key == r.tableKey {
		return nil
	}
	table, err := describe(ctx, s)
	if err != nil {
		return err
	}
	r.tableKey = key
	if !sameTable(r.table, table) {
		r.table = table
	}
	return nil
}

// readUntilStable repeats readGraph in two cases. The first time, if the address may be a load balancer, it reads over
// a few new connections, which shows whether the servers are replicas. And it waits while a server has only just
// started.
func (r *tableReader) readUntilStable(ctx context.Context, server *Server) (*preflightResult, error) {
	mustProbe := r.table == nil
	probesLeft := 0
	for {
		p, err := r.readGraph(ctx, server, probesLeft > 0)
		if err != nil {
			return nil, err
		}
		if problem := r.balancer.observe(server.Address, p); problem != nil {
			p.problems.add(problem)
		}
		probesLeft--
		if mustProbe && !server.LeadsOnlyTo(ctx, p.Root.Server.ID) {
			probesLeft = BalancerProbes
		}
		mustProbe = false
		if probesLeft > 0 {
			// This records each server's copy of the views, so that a difference between them is noticed.
			if _, err := r.views.read(ctx, server, p.Nodes); err != nil {
				return nil, err
			}
			continue
		}
		justStarted := func(t dedup.StorageTable) bool { return t.Shared == "" && t.Uptime < minUptime }
		if !slices.ContainsFunc(p.tables, justStarted) {
			return p, nil
		}
		if err := retry.Sleep(ctx, uptimePoll); err != nil {
			return nil, err
		}
	}
}

// readGraph reads snapshots until one holds everything that the graph and its preflight need.
func (r *tableReader) readGraph(ctx context.Context, server *Server, reconnect bool) (*preflightResult, error) {
	if len(r.name.Database)+len(r.name.Name) > maxNameLength {
		return nil, fault.Setupf("%w: %.100s... is too long a name", column.ErrNoTable, r.name.Name)
	}
	if reconnect {
		server.CloseIdleConnections()
	}
	lookups := r.firstLookups(server)
	for range maxRounds {
		snapshot, err := r.readSnapshot(ctx, server, lookups)
		if err != nil {
			return nil, r.handleReadError(ctx, server, err)
		}
		walk := catalog.Walk
		if r.accessDenied != nil {
			walk = catalog.RootOnly
		}
		graph := walk(snapshot, r.name, r.definitions)
		r.definitions = graph.Definitions
		if graph.Root.Definition == nil {
			r.lookups = nil
			return nil, explainMissing(ctx, server, r.name)
		}
		p := skippedPreflight(graph, r.accessDenied)
		if r.accessDenied == nil {
			p = runPreflight(graph, server.hasReplicas)
		}
		if snapshot.IsComplete() {
			r.lookups = snapshot.Needed
			server.cache.lastLookups.Store(&tableLookups{name: r.name, lookups: snapshot.Needed})
			return p, p.replicaErr
		}
		// Keep the earlier lookups, in case a load balancer sends each round to another replica.
		lookups = maps.Clone(lookups)
		maps.Copy(lookups, snapshot.Needed)
	}
	return nil, fault.Setupf("%s feeds a chain of more than %d views", r.name, maxRounds/3)
}

func (r *tableReader) firstLookups(server *Server) catalog.Lookups {
	if r.lookups != nil {
		return r.lookups
	}
	if last := server.cache.lastLookups.Load(); last != nil && r.accessDenied == nil {
		return last.lookups.Retarget(last.name, r.name)
	}
	return catalog.TableLookup(r.name)
}

func (r *tableReader) readSnapshot(ctx context.Context, s *Server, lookups catalog.Lookups) (*catalog.Snapshot, error) {
	if r.preloaded == nil {
		return catalog.ReadSnapshot(ctx, s.Endpoint, lookups)
	}
	snapshot := r.preloaded.Share()
	r.preloaded = nil
	return snapshot, nil
}

// handleReadError drops the remembered lookups if the server refused them. One may be about a cluster that no longer
// exists, or the release may be too old to answer it.
func (r *tableReader) handleReadError(ctx context.Context, server *Server, err error) error {
	if x, ok := errors.AsType[*transport.Exception](err); !ok || x.IsTransient() || x.IsLoginFailure() {
		return err
	}
	r.lookups = nil
	server.cache.lastLookups.Store(nil)
	if _, releaseErr := server.ReadRelease(ctx); releaseErr != nil {
		return releaseErr
	}
	return err
}

// explainMissing distinguishes a table that does not exist from one that is hidden or is still loading.
func explainMissing(ctx context.Context, server *Server, name dbname.Table) error {
	if name.Database != "" && name.Name != "" {
		exists, err := server.QueryValue(ctx, "EXISTS TABLE "+sqltext.TableName(name), nil)
		if err != nil {
			return err
		}
		if exists != "0" {
			return fmt.Errorf("%s is being created or loaded", name)
		}
	}
	return missingError(server.Address, name)
}

func missingError(address string, name dbname.Table) error {
	advice := "check its name and clickhouse.database, or create it: " +
		"by what `millrace preview -f FILE` suggests or, from a schema, with table.create=true"
	if strings.Contains(name.Name, ".") {
		advice += ". A dot in clickhouse.table is part of the table's name"
	}
	return fault.Setupf("%w: %s does not exist at %s; %s", column.ErrNoTable, name, address, advice)
}
