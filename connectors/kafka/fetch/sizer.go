package fetch

import (
	"cmp"
	"time"

	"millrace/connectors/kafka/wire"
)

// Sizes of a fetch in memory, once it is decoded.
const (
	minFetchBytes = 64 << 10
	// cacheFetchBytes is small enough to be still in the processor's cache when it is consumed.
	cacheFetchBytes = 2 << 20
	maxFetchBytes   = wire.MaxFetchBytes
	// initialBytesPerOffset is assumed until a partition has been read.
	initialBytesPerOffset = 512
)

// minQuotaLimit is the lowest fetchSizer.quotaLimit.
const minQuotaLimit = 16 << 10

// fetchSizer learns how large the fetches from one broker should be.
type fetchSizer struct {
	// defaultExpansion is assumed for a partition that has not been read. An expansion is the memory that one byte on the
	// wire becomes. At first it is so high that a fetch brings only one batch.
	defaultExpansion float64
	// batchBytes is the average memory of a producer's batch in the latest fetch that had any.
	batchBytes int64
	// roundTrip is the shortest time that the broker has taken to respond.
	roundTrip time.Duration
	// quotaLimit limits the bytes of a response, unless it is 0. Kafka sends no records at all if a response would exceed
	// what is left of a quota, so a large fetch could wait for ever behind the small ones of other clients.
	quotaLimit int64
}

func newFetchSizer() fetchSizer { return fetchSizer{defaultExpansion: maxFetchBytes} }

// backlogMemory returns the memory to reserve for a backlog fetch.
func (s *fetchSizer) backlogMemory() int64 {
	// A fetch should take about one round trip to process, so that a distant broker leaves no core idle.
	const bytesPerMicrosecond = 600
	forLatency := s.roundTrip.Microseconds() * bytesPerMicrosecond
	// It should hold several batches, because the broker cuts off the last one, and that part is fetched twice.
	const minBatches = 4
	return min(max(cacheFetchBytes, forLatency, minBatches*s.batchBytes), maxFetchBytes)
}

// requestBytes returns how many bytes f should request, so that it stays within memory whichever cursor is served.
func (s *fetchSizer) requestBytes(f *fetch, memory int64) int64 {
	var expansion float64
	limit := cmp.Or(s.quotaLimit, maxFetchBytes)
	for _, c := range f.cursors {
		expansion = max(expansion, c.expansion)
		// A tail fetch ignores unread partitions here. Otherwise one that is always empty would keep every fetch small.
		if c.expansion == 0 && f.wait == 0 {
			expansion = max(expansion, s.defaultExpansion)
		}
		if c.maxBytes != 0 {
			limit = min(limit, c.maxBytes)
		}
	}
	expansion = cmp.Or(expansion, s.defaultExpansion)
	return max(1, min(limit, int64(float64(memory)/expansion)))
}

// observe learns from a fetch that has ended.
func (s *fetchSizer) observe(f *fetch) {
	respondedAtOnce := f.wait == 0 && f.traffic.Received > 0
	if respondedAtOnce && (s.roundTrip == 0 || f.traffic.Delay < s.roundTrip) {
		s.roundTrip = f.traffic.Delay
	}
	if f.batches == 0 {
		if f.traffic.Throttle > 0 && len(f.unserved) > 0 {
			tooMuch := min(f.maxBytes, cmp.Or(s.quotaLimit, maxFetchBytes))
			s.quotaLimit = max(tooMuch/2, minQuotaLimit)
		}
		return
	}
	s.quotaLimit = min(s.quotaLimit*3/2, maxFetchBytes)

	// Each partition takes about this much of a response even when it has no records.
	const partitionOverhead = 40
	recordBytes := max(f.traffic.Received-int64(len(f.cursors))*partitionOverhead, f.traffic.Received/8, 1)
	expansion := float64(f.decodedBytes) / float64(recordBytes)
	for _, c := range f.served {
		// The estimate rises at once but falls only halfway, since one that is too low would overrun the grant.
		c.expansion = max(1, expansion, (c.expansion+expansion)/2)
	}
	const wellCompressed = 32
	s.defaultExpansion = max(wellCompressed, expansion)
	s.batchBytes = f.decodedBytes / int64(f.batches)
}
