package scan

import (
	"context"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch"
	"millrace/internal/topic"
)

// Memory is about what one scan holds in fetches.
const Memory = 8 << 20

const maxFetchBytes = Memory / 4

// Source is Kafka, as far as a scan needs it.
type Source interface {
	NewReader(kafka.Consumer) Reader
	Offsets(ctx context.Context, partitions []topic.Partition, at int64) (map[topic.Partition]int64, error)
	Topics(ctx context.Context, names []string) ([]kafka.Topic, error)
	Throttled() error
}

// Reader is what a *fetch.Reader does.
type Reader interface {
	Seek(p topic.Partition, at topic.Position, tag uint64)
	Stop(p topic.Partition)
	Close()
}

// Kafka makes a Source of a client.
type Kafka struct{ *kafka.Client }

// NewReader returns the client's own reader.
func (k Kafka) NewReader(c kafka.Consumer) Reader { return fetch.NewReader(k.Client, c) }

// smallFetches is the part of a kafka.Consumer that grants memory. It keeps a scan's fetches within Memory.
type smallFetches struct{}

func (smallFetches) Reserve(_ context.Context, minBytes, wantBytes int64) (int64, error) {
	return max(minBytes, min(wantBytes, maxFetchBytes)), nil
}

func (smallFetches) Release(int64) {}
