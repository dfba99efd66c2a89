// Package deadletter defines the format of a dead letter: the key and value of a bad record, with headers that say
// where it came from and why it failed. It also describes how long a topic keeps dead letters. Package produce writes
// them.
package deadletter

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Millrace's headers follow the record's own, and headerTopic is the first of them. Those that begin with __connect
// have the names that Kafka Connect uses.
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
	headerLoaded    = "__millrace.loaded.into"
)

const maxCauseBytes = 4 << 10

// FailedRecord is a bad record on its way to the dead-letter topic.
type FailedRecord struct {
	Record    record.Record
	Connector string
	Task      int
	// Attempt counts the times that the record has been replayed.
	Attempt int
	// Resets counts the times that the connector's offsets were changed by hand before the record was read.
	Resets int
	Err    error
	// LoadedInto names the tables that have the record's rows already, as JSON. It is empty if none has.
	LoadedInto string
}

// Headers returns the record's own headers, and then those that Parse reads.
func (f *FailedRecord) Headers() []record.Header {
	var table, column, cause string
	if f.Err != nil {
		cause = f.Err.Error()
	}
	if bad, ok := errors.AsType[*fault.Error](f.Err); ok {
		table, column = bad.Table, bad.Column
	}
	headers := slices.Clone(f.Record.Headers)
	for _, h := range [][2]string{
		{headerTopic, f.Record.Partition.Topic},
		{headerPartition, strconv.Itoa(int(f.Record.Partition.Number))},
		{headerOffset, strconv.FormatInt(f.Record.Offset, 10)},
		{headerConnector, f.Connector},
		{"__connect.errors.task.id", strconv.Itoa(f.Task)},
		{"__connect.errors.stage", "TASK_PUT"},
		{"__connect.errors.class.name", "ClickHouseSink"},
		{"__connect.errors.exception.class.name", "BadRecord"},
		{headerCause, strings.ToValidUTF8(cause[:min(len(cause), maxCauseBytes)], "?")},
		{headerTimestamp, strconv.FormatInt(f.Record.Millis, 10)},
		{headerAttempt, strconv.Itoa(f.Attempt)},
		{headerResets, strconv.Itoa(f.Resets)},
		{"__millrace.table", table},
		{headerColumn, column},
	} {
		headers = append(headers, record.Header{Key: []byte(h[0]), Value: []byte(h[1])})
	}
	if f.LoadedInto != "" {
		headers = append(headers, record.Header{Key: []byte(headerLoaded), Value: []byte(f.LoadedInto)})
	}
	return headers
}

// Parsed is a dead letter that has been read back.
type Parsed struct {
	// Record is the original, with its own partition, offset, time and headers.
	Record          record.Record
	Connector       string
	Attempt, Resets int
	Column, Cause   string
	LoadedInto      string
}

// Parse reports false for a record that Millrace did not write. The result shares rec's
// bytes and headers.
func Parse(rec *record.Record) (Parsed, bool) {
	// The search runs backwards because the original may itself have been a dead letter.
	ours := map[string]string{}
	for i := len(rec.Headers) - 1; i >= 0; i-- {
		key := string(rec.Headers[i].Key)
		ours[key] = string(rec.Headers[i].Value)
		if key != headerTopic {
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
			Offset:    offset,
			Millis:    millis,
			Key:       rec.Key,
			Value:     rec.Value,
			Headers:   rec.Headers[:i:i],
		}
		return Parsed{
			Record:     original,
			Connector:  ours[headerConnector],
			Attempt:    attempt,
			Resets:     resets,
			Column:     ours[headerColumn],
			Cause:      ours[headerCause],
			LoadedInto: ours[headerLoaded],
		}, true
	}
	return Parsed{}, false
}
