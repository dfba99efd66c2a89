package clickhouse

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/overlap"
	"millrace/connectors/clickhouse/query"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// This file makes the subpackages available through Client, so that callers need only one import.

// The types in the signatures of Client's methods.
type (
	TableState   = inspect.TableState
	Servers      = inspect.Servers
	DedupState   = dedup.State
	StorageTable = dedup.StorageTable
	View         = dedup.View
	RejectedRow  = dryrun.RejectedRow
	Route        = dedup.Route
	TokenCheck   = dedup.TokenCheck
	Attempts     = indoubt.Attempts
	Search       = indoubt.Search
	Evidence     = indoubt.Evidence
	Bucket       = offsets.Bucket
	Count        = offsets.Count
	Location     = overlap.Location
	SinkRange    = overlap.SinkRange
	Query        = query.Query
	QueryError   = query.Error
	Statement    = query.Statement
	Value        = query.Value
)

// The errors of CheckHistory and CheckKafkaEngines.
var (
	ErrTokensLost         = indoubt.ErrTokensLost
	ErrPartsMoved         = indoubt.ErrPartsMoved
	ErrKafkaEngineRunning = overlap.ErrKafkaEngineRunning
)

// CheckSetting refuses a connector's setting if it could make an insert lose or repeat rows.
func CheckSetting(name, value string) error { return settings.Check(name, value) }

// IsTooManyQueries reports whether the server refused a query because it is running too many others.
func IsTooManyQueries(err error) bool { return transport.HasCode(err, transport.CodeTooManyQueries) }

// DryRun tries a block on the table without writing it. See dryrun.Runner.Run.
func (c *Client) DryRun(ctx context.Context, state TableState, body column.Body) ([]RejectedRow, error) {
	return c.dryRuns.Run(ctx, state, body)
}

// Show returns a block's rows as the table would store them. See dryrun.Show.
func (c *Client) Show(ctx context.Context, state TableState, body column.Body) ([]json.RawMessage, error) {
	return dryrun.Show(ctx, state, body)
}

// ReadAttempts returns what the query logs show of a block's inserts. See indoubt.ReadAttempts.
func (c *Client) ReadAttempts(ctx context.Context, now TableState, block indoubt.Block) Attempts {
	return indoubt.ReadAttempts(ctx, c.Servers(), now, block)
}

// CheckHistory looks for operations that made a table forget tokens. See indoubt.CheckHistory.
func (c *Client) CheckHistory(ctx context.Context, now TableState, then DedupState) error {
	return indoubt.CheckHistory(ctx, c.Servers(), now, then)
}

// FindBlock returns what each table shows of a block. See indoubt.FindBlock.
func (c *Client) FindBlock(ctx context.Context, s Search) ([]Evidence, error) {
	nodes := s.State.Graph.Nodes
	if i := slices.IndexFunc(nodes, (*catalog.Node).IsShardedAtRandom); i >= 0 && s.State.Only == nil {
		s.RandomShard = shardFor(s.Token, nodes[i].Shards)
	}
	return indoubt.FindBlock(ctx, c.Servers(), s)
}

// DiagnosticSQL returns queries that help an operator to decide about a block in doubt. See indoubt.DiagnosticSQL.
func DiagnosticSQL(
	name dbname.Table, origin *column.Origin, token string, then DedupState, ranges []topic.Range,
) []string {
	return indoubt.DiagnosticSQL(name, origin, token, then, ranges)
}

// Count counts the rows from the given ranges of one topic, in buckets of offsets. See offsets.CountBuckets.
func (c *Client) Count(
	ctx context.Context, name dbname.Table, origin column.Origin, ranges []topic.Range, size int64,
) (map[Bucket]Count, error) {
	return offsets.CountBuckets(ctx, c.Inspector, offsets.Selection{Table: name, Origin: origin, Ranges: ranges}, size)
}

// CountRows counts the rows from the given ranges of one topic. See offsets.CountRows.
func (c *Client) CountRows(
	ctx context.Context, name dbname.Table, origin column.Origin, ranges []topic.Range,
) (int64, error) {
	return offsets.CountRows(ctx, c.Inspector, offsets.Selection{Table: name, Origin: origin, Ranges: ranges})
}

// OffsetHash is the hash whose sum a Count holds.
func OffsetHash(offset int64) uint64 { return offsets.Hash(offset) }

// Locate identifies the tables that match each pattern, on the first server that answers.
func (c *Client) Locate(ctx context.Context, patterns []column.TablePattern) (map[column.TablePattern]Location, error) {
	var locations map[column.TablePattern]Location
	err := c.http.Failover(ctx, func(e *transport.Endpoint) (err error) {
		locations, err = overlap.Locate(ctx, e, patterns)
		return err
	})
	return locations, err
}

// CheckKafkaEngines looks for a Kafka engine table that loads the same rows. See overlap.CheckKafkaEngines.
func (c *Client) CheckKafkaEngines(ctx context.Context, targets map[string]dbname.Table) error {
	return overlap.CheckKafkaEngines(ctx, c.http.Endpoints, targets)
}

// SinkState reads the state table of the official ClickHouse sink. See overlap.SinkState.
func (c *Client) SinkState(ctx context.Context, table dbname.Table) (map[string]SinkRange, error) {
	return overlap.SinkState(ctx, c.http, table)
}

// ParseStatement finds the parameters of a pipe's SELECT.
func ParseStatement(sql string) (Statement, error) { return query.ParseStatement(sql) }

// Select runs a pipe's query, and passes the result to read. See query.Runner.Select.
func (c *Client) Select(ctx context.Context, q Query, read func(io.Reader) error) error {
	return query.Runner{Client: c.http, Database: c.database}.Select(ctx, q, read)
}

// Explain has the server plan a pipe's query, which checks it without running it.
func (c *Client) Explain(ctx context.Context, q Query) error {
	return query.Runner{Client: c.http, Database: c.database}.Explain(ctx, q)
}
