package assign

import (
	"encoding/json"
	"slices"

	"millrace/internal/topic"
)

// Set is a sorted list of distinct partitions. Sets are shared, so nothing changes one in place.
type Set []topic.Partition

// NewSet sorts a copy of the partitions.
func NewSet(partitions ...topic.Partition) Set {
	set := slices.Clone(partitions)
	slices.SortFunc(set, topic.Partition.Compare)
	return slices.Compact(set)
}

// Has reports whether p is in the set.
func (s Set) Has(p topic.Partition) bool {
	_, found := slices.BinarySearchFunc(s, p, topic.Partition.Compare)
	return found
}

// MarshalJSON writes {"topic": [0, 1]}, which names each topic once.
func (s Set) MarshalJSON() ([]byte, error) {
	byTopic := map[string][]int32{}
	for _, p := range s {
		byTopic[p.Topic] = append(byTopic[p.Topic], p.Number)
	}
	return json.Marshal(byTopic)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Set) UnmarshalJSON(data []byte) error {
	var byTopic map[string][]int32
	err := json.Unmarshal(data, &byTopic)
	var partitions []topic.Partition
	for topicName, numbers := range byTopic {
		for _, n := range numbers {
			partitions = append(partitions, topic.Partition{Topic: topicName, Number: n})
		}
	}
	*s = NewSet(partitions...)
	return err
}
