package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const (
	// mostRounds bounds the queries of one look, of which each goes one view or shard deeper.
	mostRounds = 100
	// leastUptime is the age, in seconds, from which a server can be told from its own restart.
	leastUptime = 2
	longestName = 1 << 10
)

// inspector reads one target. It keeps what makes the next look cheap, and no conclusions.
type inspector struct {
	name dbname.Table

	questions questions
	// given, if set, stands in for the next query.
	given  *snapshot
	parsed map[string]*definition
	table  *column.Table
	// tableKey holds all that table was made from.
	tableKey string
	// blind is why an at-least-once connector looks no further than the table itself.
	blind    error
	balancer balancer
	views    viewHistory
}

// look returns a look that is safe to insert with, after the ALTERs that Prepare allows.
func (in *inspector) look(ctx context.Context, e *endpoint) (TableState, error) {
	look, err := in.inspect(ctx, e)
	if err == nil && e.opts.Prepare {
		var mended bool
		if mended, err = mend(ctx, e, look.survey.problems); mended && err == nil {
			look, err = in.inspect(ctx, e)
		}
	}
	if err == nil && !e.opts.AtLeastOnce {
		err = errors.Join(look.survey.problems...)
	}
	if err != nil {
		return TableState{}, err
	}
	return look, nil
}

func mend(ctx context.Context, e *endpoint, problems []error) (mended bool, err error) {
	for _, problem := range problems {
		if m, ok := errors.AsType[*mendable](problem); ok {
			if _, err := e.exec(ctx, m.alter); err != nil {
				return false, fmt.Errorf("table.prepare cannot run %s: %w", m.alter, err)
			}
			mended = true
		}
	}
	return mended, nil
}

// inspect returns a look whose survey may have problems.
func (in *inspector) inspect(ctx context.Context, e *endpoint) (TableState, error) {
	s, err := in.settledSurvey(ctx, e)
	if e.opts.AtLeastOnce && hasCode(err, codeAccessDenied) && in.blind == nil {
		in.blind, in.questions = err, nil
		s, err = in.settledSurvey(ctx, e)
	}
	if err != nil {
		return TableState{}, err
	}
	if s.root.engine == "Kafka" {
		return TableState{}, fault.Setupf("%s is a Kafka engine table, which would write the rows back to Kafka; load into the table "+
			"that its view feeds, or run the SQL that `millrace import` wrote", s.root)
	}
	r, err := e.releaseFor(ctx, s.root.server.version)
	if err != nil {
		return TableState{}, err
	}
	witness := s.witness()
	witness.ReceiveSeconds = number(r.profile[receiveTimeoutSetting])
	if !witness.Unproven {
		if witness.Views, err = in.views.read(ctx, e, s.nodes); err != nil {
			return TableState{}, err
		}
	}
	key := witness.Definition + strings.Join(slices.Sorted(maps.Keys(s.lineage.pinned)), "\x00") + fmt.Sprint(filingColumns(s.routes)) + r.timeFormat() + r.version
	if key != in.tableKey {
		table, err := describe(ctx, e, r, s.routes, s.lineage.pinned)
		if err != nil {
			return TableState{}, err
		}
		if in.tableKey = key; !sameTable(in.table, table) {
			in.table = table
		}
	}
	splitsRows := slices.ContainsFunc(s.lineage.inputs, func(input string) bool { return input != "" })
	return TableState{Table: in.table, Dedup: witness, SplitsRows: splitsRows, endpoint: e, release: r, survey: s}, nil
}

func sameTable(a, b *column.Table) bool {
	return a != nil && a.Zone.String() == b.Zone.String() && a.BasicTimes == b.BasicTimes && a.WideTimes == b.WideTimes &&
		slices.Equal(a.Derived, b.Derived) && reflect.DeepEqual(a.Columns, b.Columns)
}

// settledSurvey surveys again while the server is too young for a witness. At first, if the address
// leads to several servers, it does so over a few new connections, which shows if they are not replicas.
func (in *inspector) settledSurvey(ctx context.Context, e *endpoint) (*survey, error) {
	for probes, probed := 0, in.table != nil; ; probed = true {
		s, err := in.survey(ctx, e, probes > 0)
		if err != nil {
			return nil, err
		}
		if problem := in.balancer.note(e, s); problem != nil {
			s.add(problem)
		}
		if probes--; !probed && !e.leadsOnlyTo(ctx, s.root.server.id) {
			probes = balancerProbes
		}
		if probes > 0 {
			// This shows too whether the servers' copies of a view differ.
			if _, err := in.views.read(ctx, e, s.nodes); err != nil {
				return nil, err
			}
			continue
		}
		if !slices.ContainsFunc(s.stores, func(s StorageTable) bool { return s.Shared == "" && s.Uptime < leastUptime }) {
			return s, nil
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (in *inspector) survey(ctx context.Context, e *endpoint, reconnect bool) (*survey, error) {
	if len(in.name.Database)+len(in.name.Name) > longestName {
		return nil, fault.Setupf("%w: %.100s... is too long a name", column.ErrNoTable, in.name.Name)
	}
	if reconnect {
		e.transport.CloseIdleConnections()
	}
	asked := in.questions
	if asked == nil {
		asked = questions{{topic: &aboutTable, name: in.name}: true}
		if like := e.model.Load(); like != nil && in.blind == nil {
			asked = like.questionsFor(in.name)
		}
	}
	for range mostRounds {
		snapshot, err := in.read(ctx, e, asked)
		if err != nil {
			return nil, in.readFailed(ctx, e, err)
		}
		r := follow(snapshot, in.name, in.parsed, in.blind != nil)
		if in.parsed = r.parsed; r.root.definition == nil {
			in.questions = nil
			return nil, explainMissing(ctx, e, in.name)
		}
		s := &survey{routes: r, lineage: &lineage{}, partitions: mostPartitions, problems: []error{in.blind}}
		if in.blind == nil {
			s = preflight(r, len(e.opts.URLs) > 1)
		}
		if snapshot.complete() {
			in.questions = snapshot.wanted
			e.model.Store(&model{in.name, snapshot.wanted})
			return s, s.unready
		}
		// Keep the earlier questions, in case a load balancer gives each round another replica.
		asked = maps.Clone(asked)
		maps.Copy(asked, snapshot.wanted)
	}
	return nil, fault.Setupf("%s feeds a chain of more than %d views", in.name, mostRounds/3)
}

func (in *inspector) read(ctx context.Context, e *endpoint, asked questions) (*snapshot, error) {
	given := in.given
	if in.given = nil; given == nil {
		return e.readSnapshot(ctx, asked)
	}
	return &snapshot{asked: given.asked, wanted: questions{}, answers: given.answers}, nil
}

// readFailed starts afresh after a refusal, since a question may be about a cluster that is gone,
// or be one that an old release cannot answer.
func (in *inspector) readFailed(ctx context.Context, e *endpoint, err error) error {
	if x, ok := errors.AsType[*exception](err); !ok || x.isPassing() || x.isLogin() {
		return err
	}
	in.questions = nil
	e.model.Store(nil)
	if _, tooOld := e.readRelease(ctx); tooOld != nil {
		return tooOld
	}
	return err
}

// explainMissing tells a table that does not exist from one that is hidden, or still loading.
func explainMissing(ctx context.Context, e *endpoint, name dbname.Table) error {
	if name.Database != "" && name.Name != "" {
		reply, err := e.exec(ctx, "EXISTS TABLE "+sqltext.TableSQL(name))
		if err != nil {
			return err
		} else if string(reply) != "\x00" {
			return fmt.Errorf("%s is being created or loaded", name)
		}
	}
	next := "check its name and clickhouse.database, or create it: by what `millrace preview -f FILE` suggests or, from a schema, with table.create=true"
	if strings.Contains(name.Name, ".") {
		next += ". A dot in clickhouse.table is part of the table's name"
	}
	return fault.Setupf("%w: %s does not exist at %s; %s", column.ErrNoTable, name, e.address, next)
}
