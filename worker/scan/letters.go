package scan

import (
	"context"
	"hash/maphash"
	"unique"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

// Letters calls visit with each of a connector's dead letters before an offset of the dead-letter
// topic. They are written at least once, so it says which repeat an earlier one. A letter is valid
// only during the call.
func Letters(ctx context.Context, source Source, topicName, connector string, until int64,
	visit func(offset int64, letter kafka.DeadLetter, repeat bool) error,
) error {
	p := topic.Partition{Topic: topicName}
	starts, err := source.Offsets(ctx, []topic.Partition{p}, kafka.Earliest)
	if err != nil {
		return err
	}
	// The time and the content tell apart the records that had one offset, after a truncation or in a
	// topic that was created again. Resets tells one that was read again after a rewind.
	type identity struct {
		partition       unique.Handle[topic.Partition]
		offset, millis  int64
		key, value      uint64
		attempt, resets int
	}
	seed := maphash.MakeSeed()
	seen := map[identity]bool{}
	whole := Range{p, topic.Position{Offset: starts[p], Epoch: -1}, until}
	return Ranges(ctx, source, []Range{whole}, func(chunk kafka.Chunk) error {
		for rec := range chunk.Records {
			letter, ok := kafka.ParseDeadLetter(rec)
			if !ok || letter.Connector != connector {
				continue
			}
			id := identity{
				partition: unique.Make(letter.Record.Partition), offset: letter.Record.Offset, millis: letter.Record.Millis,
				key: maphash.Bytes(seed, letter.Record.Key), value: maphash.Bytes(seed, letter.Record.Value),
				attempt: letter.Attempt, resets: letter.Resets,
			}
			if err := visit(rec.Offset, letter, seen[id]); err != nil {
				return err
			}
			seen[id] = true
		}
		return nil
	})
}
