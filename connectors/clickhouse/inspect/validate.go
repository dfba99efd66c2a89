package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// Preflight returns every reason why the table cannot be loaded, through any of the addresses that answer. It writes
// nothing. The table is returned whenever it could be read.
func (in *Inspector) Preflight(ctx context.Context, name dbname.Table) (*column.Table, []error) {
	var first TableState
	var problems problemList
	unreachable := transport.ErrNoAddress
	for _, server := range in.servers {
		state, err := readAndCheckAccess(ctx, server, name)
		if err != nil && fault.KindOf(err) == fault.Transient {
			unreachable = err
			continue
		}
		if err != nil {
			problems.add(err)
		}
		if state.Table == nil {
			continue
		}
		if first.Table == nil {
			first = state
		}
		if in.opts.AtLeastOnce {
			continue
		}
		for _, problem := range state.preflight.problems {
			if _, fixable := errors.AsType[*fixableProblem](problem); !fixable || !in.opts.Prepare {
				problems.add(problem)
			}
		}
		bothProven := !first.Dedup.Unproven && !state.Dedup.Unproven
		if bothProven && identities(first.Dedup.Tables) != identities(state.Dedup.Tables) {
			problems.addf("the addresses in clickhouse.url are not replicas of the same %s and its views' tables; "+
				"give those of one shard, or load into a Distributed table", name)
		}
	}
	if first.Table == nil && problems == nil {
		return nil, []error{unreachable}
	}
	return first.Table, problems
}

// readAndCheckAccess returns the state even with an error, if only the checks failed.
func readAndCheckAccess(ctx context.Context, server *Server, name dbname.Table) (TableState, error) {
	reader := tableReader{name: name}
	state, err := reader.read(ctx, server)
	if err != nil {
		return state, err
	}
	if err := state.checkGrants(ctx); err != nil {
		return state, err
	}
	return state, state.checkReadable(ctx)
}

// checkGrants has the server plan what an insert and a dry run would do, and returns the first error about a grant.
// The grants for reading the state have been used already.
func (s TableState) checkGrants(ctx context.Context) error {
	var statements []string
	if len(s.Table.Columns) > 0 {
		c := s.Table.Columns[0]
		const insert = "EXPLAIN PIPELINE INSERT INTO %s (%s) SELECT defaultValueOfTypeName(%s)"
		statements = append(statements,
			fmt.Sprintf(insert, sqltext.TableName(s.Table.Name), sqltext.Identifier(c.Name), sqltext.Literal(c.Type)))
	}
	for _, n := range s.Graph.Nodes {
		// A view without a definer runs as the user who inserts.
		if n.IsView() && n.Cluster == "" && !strings.Contains(n.Text, " SQL SECURITY ") {
			statements = append(statements, "EXPLAIN "+n.Query.String())
		}
	}
	if !s.Server.opts.AtLeastOnce {
		statements = append(statements,
			"SELECT * FROM format(TSV, 'n UInt8', '1')",
			"SELECT name FROM system.parts WHERE database = ''")
	}
	for _, sql := range statements {
		err := s.Server.Exec(ctx, sql, nil)
		if transport.HasCode(err, transport.CodeAccessDenied, transport.CodeTooManyQueries) {
			return err
		}
	}
	return nil
}

// checkReadable finds out early if the release, or the user's profile, would refuse a block because of its columns.
func (s TableState) checkReadable(ctx context.Context) error {
	if s.Server.opts.ServerParses {
		return nil
	}
	// Messages need not have a value for a column that the server can compute.
	isComputed := func(d column.Def) bool { return d.Default == column.DefaultComputed }
	required := slices.DeleteFunc(slices.Clone(s.Table.Columns), isComputed)
	if err := s.Release.CheckTypes(s.Table.Name, column.Body{Format: column.Native, Columns: required}); err != nil {
		return err
	}
	params := s.Release.ForBlock(column.Body{Format: column.RowWise, Columns: s.Table.Columns})
	return settings.Try(ctx, s.Server.Endpoint, params)
}
