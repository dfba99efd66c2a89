package fetch

import (
	"context"
	"time"
)

// cachedTopicID is the id that a broker gave for a topic's name at some time.
type cachedTopicID struct {
	id         string
	at         time.Time
	partitions int32
}

// validAt reports whether t is so soon after the id was given that the topic cannot have been deleted, created and
// written to in between. That takes several round trips, and longer with more partitions.
func (c cachedTopicID) validAt(t time.Time, roundTrip time.Duration) bool {
	minRecreateTime := 10*time.Millisecond + 4*roundTrip + time.Duration(c.partitions)*50*time.Microsecond
	return t.Sub(c.at) < minRecreateTime
}

// topicIDs returns the id of each topic for which the response has records. sarama fetches by name, so the records
// could belong to a new topic that has the old name. Querying the same broker after the fetch shows whether they do.
func (f *fetch) topicIDs(ctx context.Context) (map[string]string, error) {
	b := f.broker
	respondedAt := f.traffic.Sent.Add(f.traffic.Delay)
	ids := map[string]string{}
	var stale []string
	b.reader.mu.Lock()
	for p := range f.records.RecordSets() {
		if _, seen := ids[p.Topic]; seen {
			continue
		}
		cached := b.topicIDs[p.Topic]
		ids[p.Topic] = cached.id
		if !cached.validAt(respondedAt, b.sizer.roundTrip) {
			stale = append(stale, p.Topic)
		}
	}
	b.reader.mu.Unlock()
	if len(stale) == 0 {
		return ids, nil
	}

	metadata, err := b.reader.client.MetadataFrom(ctx, b.address, stale)
	if err != nil {
		return nil, err
	}
	b.reader.mu.Lock()
	defer b.reader.mu.Unlock()
	for _, name := range stale {
		t := metadata.Topic(name)
		ids[name] = t.ID
		b.topicIDs[name] = cachedTopicID{id: t.ID, at: metadata.RequestedAt, partitions: t.Partitions}
	}
	return ids, nil
}
