package scan

import (
	"context"
	"hash/maphash"
	"unique"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/internal/topic"
)

// deadLetterID is equal for two copies of one dead letter.
type deadLetterID struct {
	partition unique.Handle[topic.Partition]
	offset    int64
	// Two records can have had one offset, after a truncation or in a topic that was created again.
	// Their time and their content tell them apart.
	millis             int64
	keyHash, valueHash uint64
	// attempt differs if the record failed again in a replay, and resets if it was read again after a rewind.
	attempt, resets int
}

// DeadLetters calls visit with each of a connector's dead letters before an offset of the dead-letter
// topic. Dead letters are written at least once, so repeat says whether this is a copy of an earlier one.
// The dead letter is valid only during the call.
func DeadLetters(ctx context.Context, source Source, topicName, connector string, until int64,
	visit func(offset int64, deadLetter deadletter.Parsed, repeat bool) error,
) error {
	p := topic.Partition{Topic: topicName}
	starts, err := source.Offsets(ctx, []topic.Partition{p}, kafka.Earliest)
	if err != nil {
		return err
	}
	seed := maphash.MakeSeed()
	seen := map[deadLetterID]bool{}
	whole := FetchRange{Partition: p, From: topic.Position{Offset: starts[p], Epoch: topic.NoEpoch}, To: until}
	return Ranges(ctx, source, []FetchRange{whole}, func(chunk kafka.Chunk) error {
		for rec := range chunk.Records {
			deadLetter, ok := deadletter.Parse(rec)
			if !ok || deadLetter.Connector != connector {
				continue
			}
			id := deadLetterID{
				partition: unique.Make(deadLetter.Record.Partition),
				offset:    deadLetter.Record.Offset,
				millis:    deadLetter.Record.Millis,
				keyHash:   maphash.Bytes(seed, deadLetter.Record.Key),
				valueHash: maphash.Bytes(seed, deadLetter.Record.Value),
				attempt:   deadLetter.Attempt,
				resets:    deadLetter.Resets,
			}
			if err := visit(rec.Offset, deadLetter, seen[id]); err != nil {
				return err
			}
			seen[id] = true
		}
		return nil
	})
}
