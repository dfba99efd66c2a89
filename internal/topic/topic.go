// Package topic names places in Kafka topics: partitions, positions and ranges of offsets.
package topic

import (
	"cmp"
	"fmt"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return fmt.Sprintf("topic %s partition %d", p.Topic, p.Number) }

// Compare orders partitions by topic, then by number.
func (p Partition) Compare(o Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, o.Topic), cmp.Compare(p.Number, o.Number))
}

// NoEpoch stands for a leader epoch of which nothing is known.
const NoEpoch = -1

// Position is a place in a partition. The topic id and the leader epoch show whether the log is still
// the one in which the offset was taken.
type Position struct {
	// Offset is the next one to read.
	Offset int64
	// TopicID is empty if it is unknown.
	TopicID string
	// Epoch is the leader epoch of the record before Offset, or a bound on it from EpochAtMost, or NoEpoch.
	Epoch int32
}

// EpochAtMost returns the Position.Epoch for a record that was written under this leader epoch or an
// earlier one. That is enough to notice a truncation, since what replaces the record has a later one.
// The result is below NoEpoch, so earlier releases read it as unknown.
func EpochAtMost(epoch int32) int32 {
	if epoch < 0 {
		return epoch
	}
	return -2 - epoch
}

// LatestEpoch returns the latest leader epoch that the record before the position can have, or NoEpoch.
func (p Position) LatestEpoch() int32 {
	if p.Epoch < NoEpoch {
		return -2 - p.Epoch
	}
	return p.Epoch
}

// Range is the offsets of one partition from From up to, but not including, To.
type Range struct {
	Partition Partition
	// TopicID is empty if it is unknown.
	TopicID  string
	From, To int64
	// Epoch is the leader epoch of the record before To, or NoEpoch.
	Epoch int32
}

// End returns the position after the range.
func (r Range) End() Position { return Position{Offset: r.To, TopicID: r.TopicID, Epoch: r.Epoch} }
