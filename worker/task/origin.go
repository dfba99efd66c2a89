package task

import (
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// originColumns returns the columns by which the block's rows can be found in its table, or nil if there are none.
func (a *blockAttempt) originColumns(mapper *mapping.Mapper) *column.Origin {
	t := a.task
	table := a.table.Table
	ranges := a.batch.rangesOf(a.block)
	t.mu.Lock()
	isReplay := slices.ContainsFunc(ranges, func(r topic.Range) bool { return t.isReplay(r.Partition) })
	t.mu.Unlock()
	// A replayed row has the offset of its record, while the block's ranges have the offsets of the dead letters.
	if isReplay {
		return nil
	}
	topics := map[string]bool{}
	for _, r := range ranges {
		topics[r.Partition.Topic] = true
	}
	needsTopicColumn := len(topics) > 1
	for name := range topics {
		for _, other := range t.OtherFeeders(name, table.Name) {
			// Another connector's rows of the same records would look just like the block's.
			if other.Topic == name {
				return nil
			}
			needsTopicColumn = true
		}
	}
	origin, err := mapper.Origin(table, needsTopicColumn)
	if err != nil {
		return nil
	}
	return &origin
}

// offsetsOnly returns ranges without their topic ids and epochs, which a table does not hold.
func offsetsOnly(ranges coordinator.Ranges) []topic.Range {
	plain := make([]topic.Range, len(ranges))
	for i, r := range ranges {
		plain[i] = topic.Range{Partition: r.Partition, From: r.From, To: r.To}
	}
	return plain
}
