package registry

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"millrace/connectors/fault"
	"millrace/connectors/record"
)

// maxUnknownIDs is the most consecutive records with unknown ids that count as bad records. A longer run comes
// from a producer that uses another registry.
const maxUnknownIDs = 10

// topicEvidence is the evidence that the registry is the one that a topic's producers use. A record that does not
// match the registry is bad only on such evidence, or a wrong address would make a dead letter of every record.
type topicEvidence struct {
	// lastDecoded is set when a record has been decoded, and no record with an unknown id has come since.
	lastDecoded atomic.Bool

	mu sync.Mutex
	// everDecoded is set when lastDecoded is cleared.
	everDecoded bool
	// unknownIDs are the records with unknown ids since the last one that was decoded.
	unknownIDs []recordPosition
}

type recordPosition struct {
	partition int32
	offset    int64
}

// blamesRecord reports whether an unknown id is the fault of its record, and not of the config.
func (e *topicEvidence) blamesRecord(at recordPosition) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.lastDecoded.Swap(false) {
		e.everDecoded = true
		e.unknownIDs = e.unknownIDs[:0]
	}
	if e.everDecoded && len(e.unknownIDs) < maxUnknownIDs && !slices.Contains(e.unknownIDs, at) {
		e.unknownIDs = append(e.unknownIDs, at)
	}
	return slices.Contains(e.unknownIDs, at)
}

func (e *topicEvidence) anyDecoded() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.everDecoded || e.lastDecoded.Load()
}

// Reader finds the schemas of one decoder's records, mostly without a lock.
type Reader[S any] struct {
	schemas *Schemas[S]
	framing Framing
	// recent holds the topic's entries by the low bits of their ids.
	recent [64]*entry[S]
	// entry, topic and evidence belong to the last record.
	entry    *entry[S]
	topic    string
	evidence *topicEvidence
}

// NewReader returns a Reader for one goroutine.
func (s *Schemas[S]) NewReader(f Framing) *Reader[S] { return &Reader[S]{schemas: s, framing: f} }

// Schema returns the schema with the id that a record carries. After decoding the record, call Classify.
func (r *Reader[S]) Schema(ctx context.Context, rec *record.Record, id ID) (schema S, err error) {
	if r.evidence == nil || r.topic != rec.Partition.Topic {
		r.topic = rec.Partition.Topic
		r.evidence = r.schemas.evidenceFor(r.topic)
		clear(r.recent[:])
	}
	recent := &r.recent[uint(id.number)%uint(len(r.recent))]
	r.entry = *recent
	if r.entry != nil && r.entry.id == id {
		return r.entry.schema, nil
	}
	e, err := r.schemas.get(ctx, r.lookup(id))
	switch {
	case err == nil:
		*recent, r.entry = e, e
		return e.schema, nil
	case !is[unknownIDError](err):
		return schema, err
	case r.evidence.blamesRecord(recordPosition{partition: rec.Partition.Number, offset: rec.Offset}):
		return schema, fault.Badf("%w, though other records of the topic fit that registry; "+
			"check this record's producer", err)
	}
	return schema, fault.Skippablef("%w; check that schema.registry.url and format are those of the producers "+
		"of topic %s", err, r.topic)
}

func (r *Reader[S]) lookup(id ID) lookup {
	switch {
	case id.kind == confluentGUID:
		return lookup{id: id}
	case r.framing.Key:
		return lookup{id: id, subject: r.topic + "-key"}
	}
	return lookup{id: id, subject: r.topic + "-value"}
}

// Classify takes the outcome of decoding the last record, and returns the error to report.
//
// A wrong registry may hold some other schema under the same id. So if no record has been decoded yet, and the
// schema belongs to other topics, the error is a setup fault instead of a bad record.
func (r *Reader[S]) Classify(err error) error {
	if err == nil {
		// All decoders of the topic share the flag, so it is written only when it changes.
		if !r.evidence.lastDecoded.Load() {
			r.evidence.lastDecoded.Store(true)
		}
		return nil
	}
	if fault.KindOf(err) != fault.BadRecord || r.evidence.anyDecoded() {
		return err
	}
	subjects := r.entry.subjects
	if len(subjects) == 0 || slices.ContainsFunc(subjects, r.mayBelongToTopic) {
		return err
	}
	return fault.Skippablef("schema %s in %s belongs to subject %.200q and does not fit topic %s (%v); "+
		"check that schema.registry.url is that of its producers",
		r.entry.id, r.schemas.client.address, subjects[0], r.topic, err)
}

// mayBelongToTopic is false for a subject that is named after another topic. It compares only the ends, because
// MirrorMaker puts a prefix before a topic's name, and a registry's context puts one before a subject's.
func (r *Reader[S]) mayBelongToTopic(subject string) bool {
	topic, named := strings.CutSuffix(subject, "-value")
	if !named {
		topic, named = strings.CutSuffix(subject, "-key")
	}
	return !named || strings.HasSuffix(r.topic, topic[strings.LastIndexByte(topic, ':')+1:])
}
