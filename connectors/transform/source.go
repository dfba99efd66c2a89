package transform

import (
	"fmt"
	"slices"
	"strings"
)

// Part is a part of a record.
type Part int

// The parts of a record.
const (
	RowPath         Part = iota // a path in the row
	KeyPath                     // a path in the decoded key
	EachPath                    // a path in the row that has an EveryElement step
	WholeValue                  // the message's bytes
	WholeKey                    // the key's bytes
	OneHeader                   // the value of one header
	AllHeaders                  // an object of all headers
	HeaderNames                 // an array of the headers' names
	HeaderValues                // an array of the headers' values
	TopicName                   // the topic
	PartitionNumber             // the partition
	OffsetNumber                // the offset
	TimeInMillis                // the timestamp, which counts in milliseconds as a number
	TimeInSeconds               // the timestamp, which counts in seconds as a number
)

// Source says where in a record a value comes from.
type Source struct {
	Part Part
	// Path is set for RowPath, KeyPath and EachPath.
	Path Path
	// Header is set for OneHeader.
	Header string
}

// DecodedKey is the source of the whole key as its format reads it. A column cannot have it as its source.
const DecodedKey = "decoded-key"

var namedParts = map[string]Part{
	"value":     WholeValue,
	"key":       WholeKey,
	"topic":     TopicName,
	"partition": PartitionNumber,
	"offset":    OffsetNumber,
	"timestamp": TimeInMillis,
	"headers":   AllHeaders,
}

// pathRoots are the words with which a path starts.
var pathRoots = map[string]Part{"$": RowPath, "value": RowPath, "key": KeyPath}

var recordColumns = map[string]Part{
	"_topic":         TopicName,
	"_partition":     PartitionNumber,
	"_offset":        OffsetNumber,
	"_key":           WholeKey,
	"_timestamp":     TimeInSeconds,
	"_timestamp_ms":  TimeInMillis,
	"_headers":       AllHeaders,
	"_headers.name":  HeaderNames,
	"_headers.value": HeaderValues,
}

// RecordColumn returns the source that a name such as _offset stands for, as in ClickHouse's Kafka engine.
func RecordColumn(name string) (Source, bool) {
	part, ok := recordColumns[name]
	return Source{Part: part}, ok
}

// ParseSource reads the value of a key such as column.NAME.from.
func ParseSource(text string) (Source, error) {
	if part, ok := namedParts[text]; ok {
		return Source{Part: part}, nil
	}
	if name, ok := strings.CutPrefix(text, "header."); ok && name != "" {
		return Source{Part: OneHeader, Header: name}, nil
	}
	for root, part := range pathRoots {
		rest, hasRoot := strings.CutPrefix(text, root)
		if !hasRoot {
			continue
		}
		switch path, ok := parsePath(rest); {
		case ok && !slices.Contains(path, EveryElement):
			return Source{Part: part, Path: path}, nil
		case ok && part == RowPath:
			return Source{Part: EachPath, Path: path}, nil
		}
	}
	return Source{}, fmt.Errorf("%q is not a path such as $.a.b[0] or $['a.b'], nor key, key.PATH, header.NAME, "+
		"headers, value, topic, partition, offset or timestamp", text)
}

// ParseSourceOrDecodedKey is ParseSource for the keys that also take DecodedKey.
func ParseSourceOrDecodedKey(text string) (Source, error) {
	if text == DecodedKey {
		return Source{Part: KeyPath}, nil
	}
	return ParseSource(text)
}

// ColumnSources holds the sources of the columns that are not fed by the field of their own name.
type ColumnSources struct {
	// From holds column.NAME.from, by NAME.
	From map[string]Source
	// RecordColumns is set if names such as _offset are filled from the record.
	RecordColumns bool
}

// Of returns the source of a column, or false if the field of its own name feeds it.
func (c ColumnSources) Of(column string) (Source, bool) {
	if src, ok := c.From[column]; ok {
		return src, true
	}
	src, ok := RecordColumn(column)
	return src, ok && c.RecordColumns
}
