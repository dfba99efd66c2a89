package api

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/internal/topic"
)

// Offsets is a sink's offsets in the form that Kafka Connect uses. A request may give numbers as strings.
type Offsets struct {
	Offsets []OffsetEntry `json:"offsets"`
}

// OffsetEntry is the offset of one partition.
type OffsetEntry struct {
	Partition OffsetPartition `json:"partition"`
	// Offset is raw because null, which forgets the partition's offset, must differ from a missing field.
	Offset json.RawMessage `json:"offset"`
}

// OffsetPartition names the partition of an OffsetEntry.
type OffsetPartition struct {
	Topic  string      `json:"kafka_topic"`
	Number json.Number `json:"kafka_partition"`
}

// offsetValue is the content of OffsetEntry.Offset. Exactly one of its fields is set.
type offsetValue struct {
	Offset    json.Number `json:"kafka_offset"`
	Timestamp *time.Time  `json:"timestamp"`
}

// OffsetAt returns the entry for a partition at an offset.
func OffsetAt(p topic.Partition, offset int64) OffsetEntry {
	return newOffsetEntry(p, fmt.Appendf(nil, `{"kafka_offset":%d}`, offset))
}

// OffsetAtTime returns the entry that moves a partition to its first record at or after a time.
func OffsetAtTime(p topic.Partition, at time.Time) OffsetEntry {
	return newOffsetEntry(p, fmt.Appendf(nil, `{"timestamp":%q}`, at.Format(time.RFC3339Nano)))
}

func newOffsetEntry(p topic.Partition, value json.RawMessage) OffsetEntry {
	number := json.Number(strconv.Itoa(int(p.Number)))
	return OffsetEntry{Partition: OffsetPartition{Topic: p.Topic, Number: number}, Offset: value}
}

// ParsedOffset is an OffsetEntry that has been checked. With neither Offset nor Time, the partition is to
// forget its offset, and starts again where start.from says.
type ParsedOffset struct {
	Partition topic.Partition
	Offset    *int64
	Time      *time.Time
}

// Parse checks the entry.
func (e OffsetEntry) Parse() (ParsedOffset, error) {
	number, err := ParseNumber("kafka_partition", e.Partition.Number.String(), 0, math.MaxInt32)
	if err != nil {
		return ParsedOffset{}, err
	}
	parsed := ParsedOffset{Partition: topic.Partition{Topic: e.Partition.Topic, Number: int32(number)}}
	if strings.TrimSpace(string(e.Offset)) == "null" {
		return parsed, nil
	}
	var value offsetValue
	err = json.Unmarshal(e.Offset, &value)
	hasOffset := value.Offset != ""
	hasTime := value.Timestamp != nil
	if err != nil || hasOffset == hasTime {
		return ParsedOffset{}, Errorf(Invalid,
			`each "offset" must be {"kafka_offset": 123}, {"timestamp": "2026-01-31T12:00:00Z"} or null`)
	}
	if hasTime {
		parsed.Time = value.Timestamp
		return parsed, nil
	}
	offset, err := ParseNumber("kafka_offset", value.Offset.String(), 0, math.MaxInt64)
	parsed.Offset = &offset
	return parsed, err
}

// ParseNumber reads a whole number of a request. Its error calls the number by the given name.
func ParseNumber(name, text string, minValue, maxValue int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < minValue || n > maxValue {
		return 0, Errorf(Invalid, "%s must be a whole number from %d to %d, not %q", name, minValue, maxValue, text)
	}
	return n, nil
}
