package task

import (
	"context"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/kafka/produce"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// The protocol reaches Kafka, ClickHouse and etcd only through these interfaces, so that it can be simulated.

// Source is Kafka; KafkaSource returns one.
type Source interface {
	scan.Source
	PrepareDeadLetters(ctx context.Context, topic string) (deadletter.Retention, error)
	SendDeadLetters(ctx context.Context, topic string, records []deadletter.FailedRecord) error
	Group(ctx context.Context, partitions []topic.Partition) (kafka.Group, error)
	Commits(ctx context.Context, partitions []topic.Partition) (map[topic.Partition]kafka.Commit, error)
	CommitOffsets(ctx context.Context, offsets map[topic.Partition]int64, metadata kafka.CommitMetadata) error
}

// KafkaSource returns the Source that reads and writes through a client.
func KafkaSource(client *kafka.Client) Source {
	return struct {
		scan.Kafka
		*produce.Producer
	}{scan.Kafka{Client: client}, produce.New(client)}
}

// Sink is ClickHouse; *clickhouse.Client is one.
type Sink interface {
	mapping.Catalog
	Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error)
	Refresh(ctx context.Context, names []dbname.Table, since time.Time)
	InspectNow(ctx context.Context, name dbname.Table) (clickhouse.TableState, error)
	InspectForResend(ctx context.Context, name dbname.Table, then clickhouse.DedupState) (clickhouse.TableState, error)
	CheckHistory(ctx context.Context, state clickhouse.TableState, then clickhouse.DedupState) error
	RestoreViewTokens(ctx context.Context, name dbname.Table, then clickhouse.DedupState) (views []string, err error)
	ReadAttempts(ctx context.Context, now clickhouse.TableState, block indoubt.Block) clickhouse.Attempts
	FindBlock(ctx context.Context, search clickhouse.Search) ([]clickhouse.Evidence, error)
	Insert(ctx context.Context, insert clickhouse.Insert) (clickhouse.Outcome, error)
	DryRun(ctx context.Context, state clickhouse.TableState, body column.Body) ([]clickhouse.RejectedRow, error)
	CheckKafkaEngines(ctx context.Context, targets map[string]dbname.Table) error
	Close()
}

// Store is the task's journal in etcd; *coordinator.Ownership is one.
type Store interface {
	Save(ctx context.Context, journal coordinator.Journal) error
	Move(ctx context.Context, journal coordinator.Journal, park, claim assign.Set) (coordinator.Journal, error)
	Fence(ctx context.Context) error
	AddLateInsertGuard(ctx context.Context, guard coordinator.LateInsertGuard) error
	Runs(ctx context.Context) (map[int]coordinator.Runs, error)
	AddGroupCommits(ctx context.Context, group string, partitions assign.Set) error
}
