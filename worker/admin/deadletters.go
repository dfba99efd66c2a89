package admin

import (
	"bytes"
	"context"
	"time"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/budget"
	"millrace/worker/offsets"
	"millrace/worker/scan"
)

const (
	// maxShownBytes is how much of a key, value or header a listing shows.
	maxShownBytes = 16 << 10
	// minShownBytes is how much of each it still shows once the whole listing has grown too large.
	minShownBytes = 256
)

// deadLetterTopic is a connector's dead-letter topic, opened for one request.
type deadLetterTopic struct {
	config    *connectors.Config
	client    *kafka.Client
	ledger    coordinator.Ledger
	partition topic.Partition
	// start and end are the bounds of the partition, and next is the first dead letter that no replay has taken.
	start topic.Position
	next  coordinator.Checkpoint
	end   int64
}

// withDeadLetterTopic calls use, unless the connector's dead-letter topic does not exist.
func (s *Service) withDeadLetterTopic(
	ctx context.Context, name string, use func(context.Context, deadLetterTopic) error,
) error {
	config, state, err := s.finder.Config(ctx, name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	if err := offsets.SyncReplayPosition(ctx, s.cluster, state, config, client); err != nil {
		return asUnavailable(config, err)
	}
	checkpoints, _, err := offsets.Progress(ctx, s.cluster, name)
	if err != nil {
		return err
	}
	topics, err := client.Topics(ctx, []string{config.DeadLetterTopic})
	if err != nil || len(topics) == 0 {
		return asUnavailable(config, err)
	}
	p := topic.Partition{Topic: config.DeadLetterTopic}
	starts, ends, err := offsets.Bounds(ctx, client, []topic.Partition{p})
	if err != nil {
		return asUnavailable(config, err)
	}
	start := topic.Position{Offset: starts[p], TopicID: topics[0].ID, Epoch: topic.NoEpoch}
	next := checkpoints[p]
	if next.TopicID != topics[0].ID || next.Offset <= starts[p] {
		// The topic was never replayed, or was created again, or retention has passed the last replay.
		next = coordinator.Checkpoint{Position: start}
	}
	opened := deadLetterTopic{
		config: config, client: client, ledger: state.Ledgers[name], partition: p, start: start, next: next, end: ends[p],
	}
	return asUnavailable(config, use(ctx, opened))
}

// deadLetterVisitor is given a dead letter and its offset in the dead-letter topic. It returns whether to go on.
type deadLetterVisitor func(config *connectors.Config, position int64, deadLetter deadletter.Parsed) bool

// withDeadLetterIndex calls use with the topic's index, and a source from which to extend it. If use needs more
// memory, it is called again.
func (s *Service) withDeadLetterIndex(
	ctx context.Context, t deadLetterTopic, use func(*scan.DeadLetterIndex, scan.Source) error,
) error {
	return s.deadLetterIndexes.use(ctx, t, s.worker.Memory().Limit()/4, func(index *scan.DeadLetterIndex) error {
		return s.withMemory(ctx, func(memory *budget.Reservation) error {
			return use(index, memory.Bound(scan.Kafka{Client: t.client}))
		})
	})
}

// eachDeadLetter visits, once each, the dead letters from a position on that no replay has taken.
func (s *Service) eachDeadLetter(ctx context.Context, name string, from int64, visit deadLetterVisitor) error {
	return s.withDeadLetterTopic(ctx, name, func(ctx context.Context, t deadLetterTopic) error {
		// The scan starts over if it needs more memory. next keeps it from visiting anything twice.
		next := max(from, t.next.Offset)
		filter := func(position int64, deadLetter deadletter.Parsed) bool {
			next = position + 1
			// After a rewind, the connector reads the original record again, so its dead letter is obsolete.
			obsolete := t.ledger.Rereads(deadLetter.Record.Partition, deadLetter.Record.Offset, deadLetter.Resets)
			return obsolete || visit(t.config, position, deadLetter)
		}
		return s.withDeadLetterIndex(ctx, t, func(index *scan.DeadLetterIndex, source scan.Source) error {
			return index.Visit(ctx, source, next, t.end, filter)
		})
	})
}

// DeadLetters lists the dead letters that no replay has taken, from a position in the dead-letter topic on.
func (s *Service) DeadLetters(ctx context.Context, name string, from int64, limit int) ([]api.DeadLetter, error) {
	list := deadLetterList{items: []api.DeadLetter{}, bytesLeft: int(s.worker.Memory().Limit() / 32)}
	add := func(config *connectors.Config, position int64, deadLetter deadletter.Parsed) bool {
		list.add(config, position, deadLetter)
		return len(list.items) < limit
	}
	err := s.eachDeadLetter(ctx, name, from, add)
	return list.items, err
}

// deadLetterList is a reply that is being built.
type deadLetterList struct {
	items []api.DeadLetter
	// bytesLeft is how many more bytes of keys, values and headers the reply should hold.
	bytesLeft int
}

func (l *deadLetterList) add(config *connectors.Config, position int64, deadLetter deadletter.Parsed) {
	record := deadLetter.Record
	item := api.DeadLetter{
		Position:  position,
		Topic:     record.Partition.Topic,
		Partition: record.Partition.Number,
		Offset:    record.Offset,
		Replays:   deadLetter.Attempt,
		Column:    deadLetter.Column,
		Error:     config.Redact(deadLetter.Cause),
		Key:       l.show(record.Key),
		Value:     l.show(record.Value),
	}
	for _, route := range loadedInto(deadLetter) {
		item.LoadedInto = append(item.LoadedInto, config.Redact(route.String()))
	}
	// A time with a year of five digits cannot be encoded as JSON.
	maxMillis := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	if record.Millis >= 0 && record.Millis < maxMillis {
		item.Time = time.UnixMilli(record.Millis).UTC()
	}
	for _, header := range record.Headers {
		item.Headers = append(item.Headers, api.Header{Name: string(header.Key), Value: l.show(header.Value)})
	}
	l.items = append(l.items, item)
}

// show copies as much of the start of data as the reply has room for.
func (l *deadLetterList) show(data []byte) *api.Bytes {
	if data == nil {
		return nil
	}
	shown := data[:min(len(data), maxShownBytes, max(l.bytesLeft, minShownBytes))]
	l.bytesLeft -= len(shown)
	if utf8.Valid(data) {
		return &api.Bytes{Size: len(data), Text: new(string(shown))}
	}
	return &api.Bytes{Size: len(data), Base64: bytes.Clone(shown)}
}

// loadedInto returns the tables that have a dead letter's record already.
func loadedInto(deadLetter deadletter.Parsed) []clickhouse.Route {
	// A list that is not valid is reported by a replay.
	loaded, _ := dedup.ParseLoaded(deadLetter.LoadedInto)
	return loaded.Into
}
