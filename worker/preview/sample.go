package preview

import (
	"context"
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/connectors/record"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/scan"
)

// sampleBytes bounds a sample, which is cut short past it, or sooner on a small worker.
const sampleBytes = 16 << 20

// sample returns up to limit of the newest records, spread over the partitions.
func sample(ctx context.Context, config *connectors.Config, limit int, m *budget.Reservation) ([]record.Record, error) {
	client := kafka.Open(config.Kafka)
	defer client.Close()
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	var partitions []topic.Partition
	for _, topicInfo := range topics {
		for n := range topicInfo.Partitions {
			partitions = append(partitions, topic.Partition{Topic: topicInfo.Name, Number: n})
		}
	}
	starts, err := client.Offsets(ctx, partitions, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	ends, err := client.Offsets(ctx, partitions, kafka.Latest)
	if err != nil {
		return nil, err
	}
	// In this order, each topic gets its turn before any gets a second.
	slices.SortStableFunc(partitions, func(a, b topic.Partition) int { return int(a.Number - b.Number) })
	shares := share(partitions, limit, func(p topic.Partition) int64 { return ends[p] - starts[p] })
	var ranges []scan.Range
	for p, n := range shares {
		// Transaction markers take offsets too.
		from := max(ends[p]-int64(2*n+8), starts[p])
		ranges = append(ranges, scan.Range{Partition: p, From: topic.Position{Offset: from, Epoch: -1}, To: ends[p]})
	}
	newest, size, full := map[topic.Partition][]record.Record{}, 0, errors.New("full")
	meter := memory.NewMeter(m, 0)
	most := min(sampleBytes, int(m.Most()/8))
	err = scan.Ranges(ctx, m.Bound(scan.Kafka{Client: client}), ranges, func(chunk kafka.Chunk) error {
		for rec := range chunk.Records {
			if err := meter.Use(rec.Size()); err != nil {
				return fault.Errorf("%s offset %d: the message has %d bytes: %w", rec.Partition, rec.Offset, rec.Size(), err)
			}
			kept := append(newest[chunk.Partition], rec.Clone())
			if size += rec.Size(); len(kept) > shares[chunk.Partition] {
				size -= kept[0].Size()
				meter.Free(kept[0].Size())
				kept = slices.Delete(kept, 0, 1)
			}
			if newest[chunk.Partition] = kept; size > most {
				return full
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, full) {
		return nil, err
	}
	slices.SortFunc(partitions, topic.Partition.Compare)
	var records []record.Record
	for _, p := range partitions {
		records = append(records, newest[p]...)
	}
	return records, nil
}

// share hands out a number in turns, to partitions that have so many offsets.
func share(partitions []topic.Partition, n int, offsets func(topic.Partition) int64) map[topic.Partition]int {
	shares := map[topic.Partition]int{}
	for open := slices.Clone(partitions); len(open) > 0; {
		open = slices.DeleteFunc(open, func(p topic.Partition) bool {
			if n == 0 || int64(shares[p]) >= offsets(p) {
				return true
			}
			shares[p]++
			n--
			return false
		})
	}
	return shares
}
