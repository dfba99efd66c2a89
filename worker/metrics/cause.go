package metrics

// Cause says in one word why records wait. There are few causes, so that one can be the label of a metric.
type Cause string

// The causes. The API and the metrics show their values.
const (
	// CauseError is any error. The others are waits in which nothing has failed yet.
	CauseError      Cause = "error"
	CauseClickHouse Cause = "clickhouse"
	CauseKafka      Cause = "kafka"
	CauseEtcd       Cause = "etcd"
	CauseMemory     Cause = "memory"
	CauseUnassigned Cause = "unassigned"
	CauseUnknown    Cause = "unknown"

	// CauseBacklog is a partition's wait for its turn, while other partitions are loaded.
	CauseBacklog   Cause = "backlog"
	CauseBatchWait Cause = "batch.max.ms"
	CauseRateLimit Cause = "rate.max.rows"
	CausePaused    Cause = "paused"
)

// Causes returns all causes.
func Causes() []Cause {
	return []Cause{
		CauseError, CauseClickHouse, CauseKafka, CauseEtcd, CauseMemory, CauseUnassigned, CauseUnknown,
		CauseBacklog, CauseBatchWait, CauseRateLimit, CausePaused,
	}
}

// IsExpected reports whether the wait is part of normal work, or one that an operator has asked for.
func (c Cause) IsExpected() bool {
	return c == CauseBacklog || c == CauseBatchWait || c == CauseRateLimit || c == CausePaused
}

// Severity is highest for an error, and 0 if there is no cause.
func (c Cause) Severity() int {
	switch {
	case c == "":
		return 0
	case c.IsExpected():
		return 1
	case c == CauseUnknown:
		return 2
	case c != CauseError:
		return 3
	}
	return 4
}
