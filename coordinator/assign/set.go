package assign

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Compare orders partitions by topic, then by number.
func (p Partition) Compare(o Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, o.Topic), cmp.Compare(p.Number, o.Number))
}

// Set is a sorted list of distinct partitions. Sets are shared, so nothing changes one in place.
type Set []Partition

// NewSet sorts a copy of the partitions.
func NewSet(partitions ...Partition) Set {
	set := slices.Clone(partitions)
	slices.SortFunc(set, Partition.Compare)
	return slices.Compact(set)
}

// Has reports whether p is in the set.
func (s Set) Has(p Partition) bool {
	_, found := slices.BinarySearchFunc(s, p, Partition.Compare)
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
	var partitions []Partition
	for topic, numbers := range byTopic {
		for _, n := range numbers {
			partitions = append(partitions, Partition{topic, n})
		}
	}
	*s = NewSet(partitions...)
	return err
}
