package task

import (
	"context"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// These wrappers put each call of a port into the task's callList. If a method that is not wrapped hangs, the status
// still reports the wait, but cannot name the call.

// withTrackedPorts returns options whose ports list their calls.
func withTrackedPorts(o Options, calls *callList) Options {
	tracked := o
	tracked.Store = trackedStore{Store: o.Store, calls: calls}
	tracked.Source = trackedSource{Source: o.Source, calls: calls}
	tracked.OpenSink = func(c *connectors.Config) Sink { return trackedSink{Sink: o.OpenSink(c), calls: calls} }
	tracked.CheckUnloaded = func(ctx context.Context, from coordinator.Checkpoints) error {
		defer calls.begin(ctx, metrics.CauseClickHouse, "a search for rows beyond the connector's offsets")()
		return o.CheckUnloaded(ctx, from)
	}
	return tracked
}

type trackedSink struct {
	Sink
	calls *callList
}

func (s trackedSink) begin(ctx context.Context, what string, table dbname.Table) (end func()) {
	return s.calls.begin(ctx, metrics.CauseClickHouse, what+" "+table.String())
}

func (s trackedSink) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	defer s.begin(ctx, "a query for the definition of", name)()
	return s.Sink.Table(ctx, name)
}

func (s trackedSink) Create(ctx context.Context, name dbname.Table, columns []column.Def) error {
	defer s.begin(ctx, "CREATE TABLE", name)()
	return s.Sink.Create(ctx, name, columns)
}

func (s trackedSink) Evolve(ctx context.Context, name dbname.Table, columns []column.Def) error {
	defer s.begin(ctx, "ALTER TABLE", name)()
	return s.Sink.Evolve(ctx, name, columns)
}

func (s trackedSink) Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error) {
	defer s.begin(ctx, "a query for the state of", name)()
	return s.Sink.Inspect(ctx, name, since)
}

func (s trackedSink) InspectNow(ctx context.Context, name dbname.Table) (clickhouse.TableState, error) {
	defer s.begin(ctx, "a query for the state of", name)()
	return s.Sink.InspectNow(ctx, name)
}

func (s trackedSink) InspectForResend(
	ctx context.Context, name dbname.Table, then clickhouse.DedupState,
) (clickhouse.TableState, error) {
	defer s.begin(ctx, "a query for the state of", name)()
	return s.Sink.InspectForResend(ctx, name, then)
}

func (s trackedSink) Refresh(ctx context.Context, names []dbname.Table, since time.Time) {
	defer s.calls.begin(ctx, metrics.CauseClickHouse, "a query for the state of the tables")()
	s.Sink.Refresh(ctx, names, since)
}

func (s trackedSink) FindBlock(ctx context.Context, search clickhouse.Search) ([]clickhouse.Evidence, error) {
	defer s.begin(ctx, "a search for a block in", search.State.Table.Name)()
	return s.Sink.FindBlock(ctx, search)
}

func (s trackedSink) ReadAttempts(ctx context.Context, now clickhouse.TableState, k indoubt.Block) clickhouse.Attempts {
	defer s.begin(ctx, "a query of system.query_log for inserts into", now.Table.Name)()
	return s.Sink.ReadAttempts(ctx, now, k)
}

func (s trackedSink) CheckHistory(ctx context.Context, now clickhouse.TableState, then clickhouse.DedupState) error {
	defer s.begin(ctx, "a query for the history of", now.Table.Name)()
	return s.Sink.CheckHistory(ctx, now, then)
}

func (s trackedSink) Insert(ctx context.Context, insert clickhouse.Insert) (clickhouse.Outcome, error) {
	defer s.begin(ctx, "an insert into", insert.State.Table.Name)()
	return s.Sink.Insert(ctx, insert)
}

func (s trackedSink) DryRun(
	ctx context.Context, state clickhouse.TableState, body column.Body,
) ([]clickhouse.RejectedRow, error) {
	defer s.begin(ctx, "a dry run of a block for", state.Table.Name)()
	return s.Sink.DryRun(ctx, state, body)
}

func (s trackedSink) CheckKafkaEngines(ctx context.Context, targets map[string]dbname.Table) error {
	defer s.calls.begin(ctx, metrics.CauseClickHouse, "a query for Kafka engine tables")()
	return s.Sink.CheckKafkaEngines(ctx, targets)
}

type trackedSource struct {
	Source
	calls *callList
}

func (s trackedSource) Topics(ctx context.Context, names []string) ([]kafka.Topic, error) {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a request for the topics' metadata")()
	return s.Source.Topics(ctx, names)
}

func (s trackedSource) Offsets(
	ctx context.Context, partitions []topic.Partition, at int64,
) (map[topic.Partition]int64, error) {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a request for the partitions' offsets")()
	return s.Source.Offsets(ctx, partitions, at)
}

func (s trackedSource) PrepareDeadLetters(ctx context.Context, topicName string) (deadletter.Retention, error) {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a check of the dead-letter topic")()
	return s.Source.PrepareDeadLetters(ctx, topicName)
}

func (s trackedSource) SendDeadLetters(ctx context.Context, topicName string, records []deadletter.FailedRecord) error {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a write to the dead-letter topic")()
	return s.Source.SendDeadLetters(ctx, topicName, records)
}

func (s trackedSource) Group(ctx context.Context, partitions []topic.Partition) (kafka.Group, error) {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a request for the consumer group's members")()
	return s.Source.Group(ctx, partitions)
}

func (s trackedSource) Commits(
	ctx context.Context, partitions []topic.Partition,
) (map[topic.Partition]kafka.Commit, error) {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a request for the consumer group's offsets")()
	return s.Source.Commits(ctx, partitions)
}

func (s trackedSource) CommitOffsets(
	ctx context.Context, offsets map[topic.Partition]int64, metadata kafka.CommitMetadata,
) error {
	defer s.calls.begin(ctx, metrics.CauseKafka, "a commit to the consumer group")()
	return s.Source.CommitOffsets(ctx, offsets, metadata)
}

type trackedStore struct {
	Store
	calls *callList
}

func (s trackedStore) Save(ctx context.Context, journal coordinator.Journal) error {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a write of the task's journal")()
	return s.Store.Save(ctx, journal)
}

func (s trackedStore) Move(
	ctx context.Context, journal coordinator.Journal, park, claim assign.Set,
) (coordinator.Journal, error) {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a write that moves partitions")()
	return s.Store.Move(ctx, journal, park, claim)
}

func (s trackedStore) Fence(ctx context.Context) error {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a check that the task still owns its journal")()
	return s.Store.Fence(ctx)
}

func (s trackedStore) AddLateInsertGuard(ctx context.Context, guard coordinator.LateInsertGuard) error {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a write of the connector's ledger")()
	return s.Store.AddLateInsertGuard(ctx, guard)
}

func (s trackedStore) AddGroupCommits(ctx context.Context, group string, partitions assign.Set) error {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a write of the connector's ledger")()
	return s.Store.AddGroupCommits(ctx, group, partitions)
}

func (s trackedStore) Runs(ctx context.Context) (map[int]coordinator.Runs, error) {
	defer s.calls.begin(ctx, metrics.CauseEtcd, "a read of the connector's journals")()
	return s.Store.Runs(ctx)
}
