package scan

import (
	"context"
	"errors"
	"hash/maphash"
	"unique"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/internal/topic"
)

// bytesPerDeadLetter is about what an index holds for each dead letter.
const bytesPerDeadLetter = 80

// DeadLetterIndex remembers what has been read of one connector's dead letters. They are written at least once, and
// telling a repeat from the first copy takes all that came before it. With an index, that is read only once.
// It is not safe for concurrent use.
type DeadLetterIndex struct {
	partition topic.Partition
	connector string
	seeds     [2]maphash.Seed

	// The index covers the partition from start up to next.
	start, next topic.Position
	// entries leaves out the repeats. byID holds indexes into it.
	entries []DeadLetterEntry
	byID    map[deadLetterHash]int32
	repeats map[int64]bool
}

// DeadLetterEntry is what an index keeps of a dead letter.
type DeadLetterEntry struct {
	// Position is its offset in the dead-letter topic. Partition and Offset say where its record came from.
	Position  int64
	Partition unique.Handle[topic.Partition]
	Offset    int64
	Resets    int32
	// FailedAgain is set if a replay has made a new dead letter of it.
	FailedAgain bool
}

// deadLetterID is equal for two copies of one dead letter.
type deadLetterID struct {
	partition topic.Partition
	offset    int64
	// Two records can have had one offset, after a truncation or in a topic that was created again.
	// Their time and their content tell them apart.
	millis             int64
	keyHash, valueHash uint64
	// attempt differs if the record failed again in a replay, and resets if it was read again after a rewind.
	attempt, resets int
}

// deadLetterHash stands for a deadLetterID in less memory. With 128 bits, no two are equal by chance.
type deadLetterHash [2]uint64

// NewDeadLetterIndex returns an empty index of a connector's dead letters in the partition of a topic that starts at
// the given position.
func NewDeadLetterIndex(topicName, connector string, start topic.Position) *DeadLetterIndex {
	return &DeadLetterIndex{
		partition: topic.Partition{Topic: topicName},
		connector: connector,
		seeds:     [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		start:     start,
		next:      start,
		byID:      map[deadLetterHash]int32{},
		repeats:   map[int64]bool{},
	}
}

// Matches reports whether the index is still one of a topic with these bounds. It is not once retention has deleted
// dead letters, since the repeat of a deleted one counts as a first copy.
func (x *DeadLetterIndex) Matches(topicName string, start topic.Position, end int64) bool {
	return x.partition.Topic == topicName && x.start == start && x.next.Offset <= end
}

// Entries returns the dead letters that have been read, in order and without repeats.
func (x *DeadLetterIndex) Entries() []DeadLetterEntry { return x.entries }

// Repeats returns the positions of the repeats that have been read.
func (x *DeadLetterIndex) Repeats() map[int64]bool { return x.repeats }

// Size returns about how many bytes the index holds.
func (x *DeadLetterIndex) Size() int64 {
	return int64(len(x.entries)+len(x.repeats)) * bytesPerDeadLetter
}

// Extend reads what the index lacks before the position until.
func (x *DeadLetterIndex) Extend(ctx context.Context, source Source, until int64) error {
	return x.read(ctx, source, until, until, nil)
}

// Visit calls visit with each dead letter from one position up to another, without repeats, until visit returns
// false. The dead letter is valid only during the call.
func (x *DeadLetterIndex) Visit(
	ctx context.Context, source Source, from, until int64, visit func(position int64, d deadletter.Parsed) bool,
) error {
	if from >= until {
		return nil
	}
	return x.read(ctx, source, from, until, visit)
}

var errVisitEnded = errors.New("the visitor has ended the scan")

func (x *DeadLetterIndex) read(
	ctx context.Context, source Source, from, until int64, visit func(int64, deadletter.Parsed) bool,
) error {
	r := FetchRange{Partition: x.partition, From: x.next, To: until}
	if from < x.next.Offset {
		r.From = x.start
		r.From.Offset = max(from, x.start.Offset)
	}
	err := Ranges(ctx, source, []FetchRange{r}, func(chunk kafka.Chunk) (ended error) {
		// The index takes whole chunks, even if the visitor has had enough.
		for rec := range chunk.Records {
			d, ok := deadletter.Parse(rec)
			if !ok || d.Connector != x.connector {
				continue
			}
			if rec.Offset >= x.next.Offset {
				x.add(rec.Offset, d)
			}
			if ended == nil && rec.Offset >= from && !x.repeats[rec.Offset] && !visit(rec.Offset, d) {
				ended = errVisitEnded
			}
		}
		if chunk.Next.Offset > x.next.Offset {
			x.next = chunk.Next
		}
		return ended
	})
	if _, isGap := errors.AsType[*kafka.GapError](err); isGap {
		// The topic was truncated, so it may have other dead letters at the positions that have been read.
		*x = *NewDeadLetterIndex(x.partition.Topic, x.connector, x.start)
	}
	if errors.Is(err, errVisitEnded) {
		return nil
	}
	return err
}

func (x *DeadLetterIndex) add(position int64, d deadletter.Parsed) {
	id := deadLetterID{
		partition: d.Record.Partition,
		offset:    d.Record.Offset,
		millis:    d.Record.Millis,
		keyHash:   maphash.Bytes(x.seeds[0], d.Record.Key),
		valueHash: maphash.Bytes(x.seeds[0], d.Record.Value),
		attempt:   d.Attempt,
		resets:    d.Resets,
	}
	hash := x.hash(id)
	if _, seen := x.byID[hash]; seen {
		x.repeats[position] = true
		return
	}
	x.byID[hash] = int32(len(x.entries))
	x.entries = append(x.entries, DeadLetterEntry{
		Position: position, Partition: unique.Make(id.partition), Offset: id.offset, Resets: int32(id.resets),
	})
	id.attempt--
	if replayed, ok := x.byID[x.hash(id)]; ok {
		x.entries[replayed].FailedAgain = true
	}
}

func (x *DeadLetterIndex) hash(id deadLetterID) deadLetterHash {
	return deadLetterHash{maphash.Comparable(x.seeds[0], id), maphash.Comparable(x.seeds[1], id)}
}
