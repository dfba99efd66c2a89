package kafka

import (
	"context"
	"time"
)

// sighting is a broker's word on which topic bears a name.
type sighting struct {
	id         string
	at         time.Time
	partitions int
}

// covers reports whether the sighting is too recent for the topic to have been deleted, created
// and filled again before now. That takes several round trips, and longer with more partitions.
func (s sighting) covers(now time.Time, delay time.Duration) bool {
	return now.Sub(s.at) < 10*time.Millisecond+4*delay+time.Duration(s.partitions)*50*time.Microsecond
}

// topicIDs returns the id of each topic for which a haul has records. sarama fetches by name,
// so the records could be those of a new topic under an old name. Asked after the fetch, the same
// broker settles that.
func (l *lane) topicIDs(ctx context.Context, h *haul, t traffic) (map[string]string, error) {
	ids := map[string]string{}
	var stale []string
	l.reader.mu.Lock()
	for p := range h.sets {
		if _, met := ids[p.Topic]; met {
			continue
		}
		s := l.sightings[p.Topic]
		if ids[p.Topic] = s.id; !s.covers(t.sent.Add(t.delay), l.gauge.delay) {
			stale = append(stale, p.Topic)
		}
	}
	l.reader.mu.Unlock()
	if len(stale) == 0 {
		return ids, nil
	}
	fresh, err := l.reader.client.layoutAt(ctx, l.address, stale)
	if err != nil {
		return nil, err
	}
	l.reader.mu.Lock()
	defer l.reader.mu.Unlock()
	for _, name := range stale {
		s := sighting{at: fresh.asked}
		if topic := fresh.topics[name]; topic != nil {
			s.id, s.partitions = idOf(topic), len(topic.Partitions)
		}
		ids[name], l.sightings[name] = s.id, s
	}
	return ids, nil
}
