package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/connectors/record"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/scan"
)

// maxSampleBytes is the size at which a sample is cut short. On a small worker that happens sooner.
const maxSampleBytes = 16 << 20

// errSampleFull ends the scan of a sample that has reached its size.
var errSampleFull = errors.New("the sample is full")

// sample returns up to limit of the newest records, spread over the partitions.
func sample(ctx context.Context, config *connectors.Config, limit int, m *budget.Reservation) ([]record.Record, error) {
	client := kafka.Open(config.Kafka)
	defer client.Close()
	partitions, err := listPartitions(ctx, config, client)
	if err != nil {
		return nil, err
	}
	starts, err := client.Offsets(ctx, partitions, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	ends, err := client.Offsets(ctx, partitions, kafka.Latest)
	if err != nil {
		return nil, err
	}
	// Sorted by number, each topic gets one record before any topic gets a second.
	slices.SortStableFunc(partitions, func(a, b topic.Partition) int { return cmp.Compare(a.Number, b.Number) })
	s := sampler{
		quotas:   spread(limit, partitions, func(p topic.Partition) int64 { return ends[p] - starts[p] }),
		maxBytes: min(maxSampleBytes, int(m.MaxBytes()/8)),
		meter:    memory.NewMeter(m, 0),
		newest:   map[topic.Partition][]record.Record{},
	}
	var ranges []scan.FetchRange
	for p, quota := range s.quotas {
		// Transaction markers take offsets too, so it reads more offsets than it wants records.
		from := topic.Position{Offset: max(ends[p]-int64(2*quota+8), starts[p]), Epoch: topic.NoEpoch}
		ranges = append(ranges, scan.FetchRange{Partition: p, From: from, To: ends[p]})
	}
	err = scan.Ranges(ctx, m.Bound(scan.Kafka{Client: client}), ranges, s.add)
	if err != nil && !errors.Is(err, errSampleFull) {
		return nil, err
	}
	slices.SortFunc(partitions, topic.Partition.Compare)
	var records []record.Record
	for _, p := range partitions {
		records = append(records, s.newest[p]...)
	}
	return records, nil
}

func listPartitions(ctx context.Context, config *connectors.Config, client *kafka.Client) ([]topic.Partition, error) {
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	var partitions []topic.Partition
	for _, t := range topics {
		for number := range t.Partitions {
			partitions = append(partitions, topic.Partition{Topic: t.Name, Number: number})
		}
	}
	return partitions, nil
}

// spread divides n records among partitions, round robin. No partition gets more than its size.
func spread(n int, partitions []topic.Partition, size func(topic.Partition) int64) map[topic.Partition]int {
	quotas := map[topic.Partition]int{}
	for open := slices.Clone(partitions); len(open) > 0; {
		open = slices.DeleteFunc(open, func(p topic.Partition) bool {
			if n == 0 || int64(quotas[p]) >= size(p) {
				return true
			}
			quotas[p]++
			n--
			return false
		})
	}
	return quotas
}

// sampler keeps copies of each partition's newest records, up to the partition's quota.
type sampler struct {
	quotas          map[topic.Partition]int
	bytes, maxBytes int
	meter           memory.Meter
	newest          map[topic.Partition][]record.Record
}

func (s *sampler) add(chunk kafka.Chunk) error {
	for rec := range chunk.Records {
		if err := s.meter.Use(rec.Size()); err != nil {
			return tooLarge(rec, err)
		}
		s.bytes += rec.Size()
		kept := append(s.newest[chunk.Partition], rec.Clone())
		if len(kept) > s.quotas[chunk.Partition] {
			s.bytes -= kept[0].Size()
			s.meter.Free(kept[0].Size())
			kept = slices.Delete(kept, 0, 1)
		}
		s.newest[chunk.Partition] = kept
		if s.bytes > s.maxBytes {
			return errSampleFull
		}
	}
	return nil
}
