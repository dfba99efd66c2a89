package worker

import (
	"bytes"
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/scan"
)

// shownBytes is how much of a key, value or header a listing shows.
const shownBytes = 16 << 10

// DeadLetter is a record that waits in the dead-letter topic.
type DeadLetter struct {
	// Position is the letter's own offset there.
	Position  int64     `json:"position"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time,omitzero"`
	// Replays counts the replays that it has failed.
	Replays int            `json:"replays"`
	Column  string         `json:"column,omitempty"`
	Error   string         `json:"error"`
	Key     *Bytes         `json:"key"`
	Value   *Bytes         `json:"value"`
	Headers []LetterHeader `json:"headers,omitempty"`
}

// LetterHeader is a header of the original record.
type LetterHeader struct {
	Name  string `json:"name"`
	Value *Bytes `json:"value"`
}

// Bytes shows the start of some bytes: as text if they are that, or else in base64.
type Bytes struct {
	Size   int     `json:"size"`
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

// showBytes takes from the room that a list has. Once that is used up, it shows only a few bytes.
func showBytes(data []byte, room *int) *Bytes {
	const few = 256
	shown := data[:min(len(data), shownBytes, max(*room, few))]
	*room -= len(shown)
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data):
		return &Bytes{Size: len(data), Text: new(string(shown))}
	}
	return &Bytes{Size: len(data), Base64: bytes.Clone(shown)}
}

// letterLog is the extent of a connector's dead-letter topic.
type letterLog struct {
	partition topic.Partition
	// next is where a replay goes on, and end where it would end.
	next coordinator.Checkpoint
	end  int64
	// ledger knows of rewinds.
	ledger coordinator.Ledger
}

// withLetters calls use unless the connector has no dead-letter topic.
func (w *Worker) withLetters(ctx context.Context, name string, use func(context.Context, *connectors.Config, *kafka.Client, letterLog) error) error {
	config, state, err := w.Config(ctx, name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	if err := w.shareReplayed(ctx, state, config, client); err != nil {
		return unavailable(config, err)
	}
	positions, _, err := w.progress(ctx, name)
	if err != nil {
		return err
	}
	topics, err := client.Topics(ctx, []string{config.DeadLetterTopic})
	if err != nil || len(topics) == 0 {
		return unavailable(config, err)
	}
	p := topic.Partition{Topic: config.DeadLetterTopic}
	starts, err := client.Offsets(ctx, []topic.Partition{p}, kafka.Earliest)
	ends, endsErr := client.Offsets(ctx, []topic.Partition{p}, kafka.Latest)
	if err = errors.Join(err, endsErr); err != nil {
		return unavailable(config, err)
	}
	log := letterLog{p, positions[p], ends[p], state.Ledgers[name]}
	if log.next.TopicID != topics[0].ID || log.next.Offset <= starts[p] {
		log.next = coordinator.Checkpoint{Position: topic.Position{Offset: starts[p], TopicID: topics[0].ID, Epoch: -1}}
	}
	return unavailable(config, use(ctx, config, client, log))
}

// eachLetter visits the dead letters that no replay has taken, each once, for as long as visit asks.
func (w *Worker) eachLetter(ctx context.Context, name string, visit func(config *connectors.Config, position int64, l kafka.DeadLetter) bool) error {
	return w.withLetters(ctx, name, func(ctx context.Context, config *connectors.Config, client *kafka.Client, log letterLog) error {
		enough := errors.New("enough")
		// A scan that starts again with more memory goes on from next.
		next := log.next.Offset
		each := func(position int64, l kafka.DeadLetter, repeat bool) error {
			void := log.ledger.Rereads(l.Record.Partition, l.Record.Offset, l.Resets)
			if repeat || void || position < next {
				return nil
			}
			next = position + 1
			if !visit(config, position, l) {
				return enough
			}
			return nil
		}
		err := w.inspect(ctx, func(m *budget.Reservation) error {
			return scan.Letters(ctx, m.Bound(scan.Kafka{Client: client}), log.partition.Topic, name, log.end, each)
		})
		if errors.Is(err, enough) {
			return nil
		}
		return err
	})
}

// DeadLetters lists the dead letters that no replay has taken, from a position on.
func (w *Worker) DeadLetters(ctx context.Context, name string, from int64, limit int) ([]DeadLetter, error) {
	letters := []DeadLetter{}
	room := int(w.Budget / 32)
	err := w.eachLetter(ctx, name, func(config *connectors.Config, position int64, l kafka.DeadLetter) bool {
		if position >= from {
			letters = append(letters, showLetter(position, l, config, &room))
		}
		return len(letters) < limit
	})
	return letters, err
}

func showLetter(position int64, l kafka.DeadLetter, config *connectors.Config, room *int) DeadLetter {
	rec := l.Record
	shown := DeadLetter{
		Position: position, Topic: rec.Partition.Topic, Partition: rec.Partition.Number, Offset: rec.Offset,
		Replays: l.Attempt, Column: l.Column, Error: config.Redact(l.Cause), Key: showBytes(rec.Key, room), Value: showBytes(rec.Value, room),
	}
	if rec.Millis >= 0 && rec.Millis < time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() {
		shown.Time = time.UnixMilli(rec.Millis).UTC()
	}
	for _, h := range rec.Headers {
		shown.Headers = append(shown.Headers, LetterHeader{string(h.Key), showBytes(h.Value, room)})
	}
	return shown
}
