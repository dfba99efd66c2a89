package coordinator

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// Checkpoint is how far a partition has been loaded.
type Checkpoint struct {
	topic.Position
	// Bad lists, in order, the offsets from Offset on that were marked bad. They stay bad even if
	// their batch is withdrawn or the table changes.
	Bad []int64
}

// checkpointAt returns a checkpoint of which only the offset is used. Its epoch is 0 and not
// topic.NoEpoch, because that is what the stored format has there.
func checkpointAt(offset int64) Checkpoint {
	return Checkpoint{Position: topic.Position{Offset: offset}}
}

// Checkpoints holds checkpoints by partition.
type Checkpoints map[topic.Partition]Checkpoint

// Partitions returns the partitions that have a checkpoint.
func (cs Checkpoints) Partitions() assign.Set {
	return slices.SortedFunc(maps.Keys(cs), topic.Partition.Compare)
}

// Ranges is sorted by partition, and names each at most once.
type Ranges []topic.Range

// Find returns the range of a partition.
func (rs Ranges) Find(p topic.Partition) (topic.Range, bool) {
	compare := func(r topic.Range, p topic.Partition) int { return r.Partition.Compare(p) }
	i, found := slices.BinarySearchFunc(rs, p, compare)
	if !found {
		return topic.Range{}, false
	}
	return rs[i], true
}

// topicRows is the stored form of Checkpoints and Ranges. It names a topic once, and gives each
// partition one row of numbers, so that 10,000 partitions fit one etcd request.
type topicRows struct {
	Topic string    `json:"topic"`
	ID    string    `json:"id,omitempty"`
	Rows  [][]int64 `json:"rows"`
}

func appendRow(groups []topicRows, p topic.Partition, topicID string, numbers ...int64) []topicRows {
	if n := len(groups); n == 0 || groups[n-1].Topic != p.Topic || groups[n-1].ID != topicID {
		groups = append(groups, topicRows{Topic: p.Topic, ID: topicID})
	}
	last := &groups[len(groups)-1]
	last.Rows = append(last.Rows, append([]int64{int64(p.Number)}, numbers...))
	return groups
}

// eachRow calls read for each stored row, with the numbers that follow the partition's own.
func eachRow(data []byte, minNumbers int, read func(p topic.Partition, topicID string, numbers []int64)) error {
	var groups []topicRows
	if err := json.Unmarshal(data, &groups); err != nil {
		return err
	}
	for _, group := range groups {
		for _, row := range group.Rows {
			if len(row) <= minNumbers {
				return fmt.Errorf("topic %s: the row %v is too short", group.Topic, row)
			}
			read(topic.Partition{Topic: group.Topic, Number: int32(row[0])}, group.ID, row[1:])
		}
	}
	return nil
}

// MarshalJSON writes rows of partition, offset, epoch, and then each bad offset as the difference
// from the offset before it.
func (cs Checkpoints) MarshalJSON() ([]byte, error) {
	groups := []topicRows{}
	for _, p := range cs.Partitions() {
		at := cs[p]
		numbers := []int64{at.Offset, int64(at.Epoch)}
		last := at.Offset
		for _, bad := range at.Bad {
			numbers = append(numbers, bad-last)
			last = bad
		}
		groups = appendRow(groups, p, at.TopicID, numbers...)
	}
	return json.Marshal(groups)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (cs *Checkpoints) UnmarshalJSON(data []byte) error {
	*cs = Checkpoints{}
	return eachRow(data, 2, func(p topic.Partition, topicID string, numbers []int64) {
		at := Checkpoint{Position: topic.Position{Offset: numbers[0], TopicID: topicID, Epoch: int32(numbers[1])}}
		last := at.Offset
		for _, step := range numbers[2:] {
			last += step
			at.Bad = append(at.Bad, last)
		}
		(*cs)[p] = at
	})
}

// MarshalJSON writes rows of partition, from, to and epoch.
func (rs Ranges) MarshalJSON() ([]byte, error) {
	groups := []topicRows{}
	for _, r := range rs {
		groups = appendRow(groups, r.Partition, r.TopicID, r.From, r.To, int64(r.Epoch))
	}
	return json.Marshal(groups)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (rs *Ranges) UnmarshalJSON(data []byte) error {
	*rs = nil
	return eachRow(data, 3, func(p topic.Partition, topicID string, numbers []int64) {
		r := topic.Range{Partition: p, TopicID: topicID, From: numbers[0], To: numbers[1], Epoch: int32(numbers[2])}
		*rs = append(*rs, r)
	})
}
