package metrics

import "time"

// LagStats say how far a set of partitions is behind.
type LagStats struct {
	// Lag counts the offsets that are known to be waiting, and LagSeconds is the age of the oldest.
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	// StalledSeconds is the longest that a partition has had work or a problem without advancing,
	// beyond the time that a batch may take to fill.
	StalledSeconds float64 `json:"stalled_seconds"`
	// InDoubt counts the batches that have a block in doubt.
	InDoubt int `json:"in_doubt"`
}

// Add merges in the stats of other partitions.
func (s *LagStats) Add(o LagStats) {
	s.Lag += o.Lag
	s.LagSeconds = max(s.LagSeconds, o.LagSeconds)
	s.StalledSeconds = max(s.StalledSeconds, o.StalledSeconds)
	s.InDoubt += o.InDoubt
}

// StallTimer measures how long a partition has been waiting at one offset.
type StallTimer struct {
	offset int64
	since  time.Time
}

// Observe restarts the timer if the offset has changed, and stops it if the partition is not waiting.
func (s *StallTimer) Observe(now time.Time, offset int64, waiting bool) {
	switch {
	case !waiting:
		*s = StallTimer{}
	case s.since.IsZero() || s.offset != offset:
		*s = StallTimer{offset: offset, since: now}
	}
}

// Since returns when the wait began, or zero if the partition is not waiting.
func (s *StallTimer) Since() time.Time { return s.since }

// Seconds returns how long the wait has lasted beyond the allowed time.
func (s *StallTimer) Seconds(now time.Time, allowed time.Duration) float64 {
	if s.since.IsZero() {
		return 0
	}
	return max(now.Sub(s.since)-allowed, 0).Seconds()
}
