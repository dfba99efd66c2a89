package kafka

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// The headers of a dead letter follow the record's own, and headerTopic is the first of them.
const (
	headerTopic     = "__connect.errors.topic"
	headerPartition = "__connect.errors.partition"
	headerOffset    = "__connect.errors.offset"
	headerConnector = "__connect.errors.connector.name"
	headerCause     = "__connect.errors.exception.message"
	headerTimestamp = "__millrace.timestamp"
	headerAttempt   = "__millrace.attempt"
	headerResets    = "__millrace.resets"
	headerColumn    = "__millrace.column"
)

const maxCauseBytes = 4 << 10

// FailedRecord is a bad record on its way to the dead-letter topic.
type FailedRecord struct {
	Record    record.Record
	Connector string
	Task      int
	// Attempt counts replays, and Resets the changes of offsets before the record was read.
	Attempt, Resets int
	Err             error
}

func (l *FailedRecord) encode() *sarama.Record {
	encoded := &sarama.Record{Key: l.Record.Key, Value: l.Record.Value}
	for _, h := range l.Headers() {
		// Kafka has no null header keys.
		encoded.Headers = append(encoded.Headers, &sarama.RecordHeader{Key: append([]byte{}, h.Key...), Value: h.Value})
	}
	return encoded
}

// Headers returns the record's own headers, and then those that ParseDeadLetter reads.
func (l *FailedRecord) Headers() []record.Header {
	var table, column, cause string
	if l.Err != nil {
		cause = l.Err.Error()
	}
	if bad, ok := errors.AsType[*fault.Error](l.Err); ok {
		table, column = bad.Table, bad.Column
	}
	headers := slices.Clone(l.Record.Headers)
	for _, h := range [][2]string{
		{headerTopic, l.Record.Partition.Topic},
		{headerPartition, strconv.Itoa(int(l.Record.Partition.Number))},
		{headerOffset, strconv.FormatInt(l.Record.Offset, 10)},
		{headerConnector, l.Connector},
		{"__connect.errors.task.id", strconv.Itoa(l.Task)},
		{"__connect.errors.stage", "TASK_PUT"},
		{"__connect.errors.class.name", "ClickHouseSink"},
		{"__connect.errors.exception.class.name", "BadRecord"},
		{headerCause, strings.ToValidUTF8(cause[:min(len(cause), maxCauseBytes)], "?")},
		{headerTimestamp, strconv.FormatInt(l.Record.Millis, 10)},
		{headerAttempt, strconv.Itoa(l.Attempt)},
		{headerResets, strconv.Itoa(l.Resets)},
		{"__millrace.table", table},
		{headerColumn, column},
	} {
		headers = append(headers, record.Header{Key: []byte(h[0]), Value: []byte(h[1])})
	}
	return headers
}

// DeadLetter is a Letter as read back.
type DeadLetter struct {
	// Record is the original, with its own partition, offset, time and headers.
	Record          record.Record
	Connector       string
	Attempt, Resets int
	Column, Cause   string
}

// ParseDeadLetter reports false for a record that Millrace did not write. The result shares rec's
// bytes and headers.
func ParseDeadLetter(rec *record.Record) (DeadLetter, bool) {
	// The search runs backwards because the original may itself have been a dead letter.
	ours := map[string]string{}
	for i := len(rec.Headers) - 1; i >= 0; i-- {
		key := string(rec.Headers[i].Key)
		if ours[key] = string(rec.Headers[i].Value); key != headerTopic {
			continue
		}
		partition, errPartition := strconv.ParseInt(ours[headerPartition], 10, 32)
		offset, errOffset := strconv.ParseInt(ours[headerOffset], 10, 64)
		millis, errMillis := strconv.ParseInt(ours[headerTimestamp], 10, 64)
		attempt, errAttempt := strconv.Atoi(ours[headerAttempt])
		resets, errResets := strconv.Atoi(ours[headerResets])
		if errors.Join(errPartition, errOffset, errMillis, errAttempt, errResets) != nil {
			break
		}
		original := record.Record{
			Partition: topic.Partition{Topic: ours[headerTopic], Number: int32(partition)},
			Offset:    offset, Millis: millis, Key: rec.Key, Value: rec.Value, Headers: rec.Headers[:i:i],
		}
		return DeadLetter{original, ours[headerConnector], attempt, resets, ours[headerColumn], ours[headerCause]}, true
	}
	return DeadLetter{}, false
}
