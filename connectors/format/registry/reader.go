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

// maxStrays is the most records in a row with unknown ids that count as bad records. A longer run
// comes from a producer that uses another registry.
const maxStrays = 10

// standing is the evidence that the registry is the one that a topic's producers use. A record that
// does not fit the registry is bad only on such evidence, or a wrong address would dead-letter the topic.
type standing struct {
	// fits is set when a record has been taken and no stray has come since.
	fits atomic.Bool

	mu sync.Mutex
	// proven is set once any record has been taken. strays are the records with unknown ids since the last.
	proven bool
	strays []place
}

type place struct {
	partition int32
	offset    int64
}

// excuses reports whether a record with an unknown id is the odd one out.
func (s *standing) excuses(p place) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fits.Swap(false) {
		s.proven, s.strays = true, s.strays[:0]
	}
	if s.proven && len(s.strays) < maxStrays && !slices.Contains(s.strays, p) {
		s.strays = append(s.strays, p)
	}
	return slices.Contains(s.strays, p)
}

func (s *standing) everFitted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proven || s.fits.Load()
}

// Reader finds the schemas of one decoder's records, mostly without a lock.
type Reader[S any] struct {
	schemas *Schemas[S]
	framing Framing
	// recent holds the topic's entries by the low bits of their ids, and entry is that of the last record.
	recent   [64]*entry[S]
	entry    *entry[S]
	topic    string
	standing *standing
}

// NewReader returns a Reader for one goroutine.
func (s *Schemas[S]) NewReader(f Framing) *Reader[S] { return &Reader[S]{schemas: s, framing: f} }

// Schema returns the schema with the id that a record carries. Tell Judge how the record fitted it.
func (r *Reader[S]) Schema(ctx context.Context, rec *record.Record, id ID) (schema S, err error) {
	if r.standing == nil || r.topic != rec.Partition.Topic {
		r.topic, r.standing = rec.Partition.Topic, r.schemas.standing(rec.Partition.Topic)
		clear(r.recent[:])
	}
	recent := &r.recent[uint(id.number)%uint(len(r.recent))]
	if r.entry = *recent; r.entry != nil && r.entry.id == id {
		return r.entry.schema, nil
	}
	e, err := r.schemas.get(ctx, r.lookup(id))
	switch {
	case err == nil:
		*recent, r.entry = e, e
		return e.schema, nil
	case !is[stray](err):
		return schema, err
	case r.standing.excuses(place{rec.Partition.Number, rec.Offset}):
		return schema, fault.Badf("%w, though other records of the topic fit that registry; check this record's producer", err)
	}
	return schema, fault.Skippablef("%w; check that schema.registry.url and format are those of the producers of topic %s", err, r.topic)
}

func (r *Reader[S]) lookup(id ID) lookup {
	switch {
	case id.kind == confluentGUID:
		return lookup{id: id}
	case r.framing.Key:
		return lookup{id, r.topic + "-key"}
	}
	return lookup{id, r.topic + "-value"}
}

// Judge takes what became of the last record, and returns the error to report.
// Another registry may hold another schema under the same id; its subjects give that away.
func (r *Reader[S]) Judge(err error) error {
	if err == nil {
		if !r.standing.fits.Load() {
			r.standing.fits.Store(true)
		}
		return nil
	}
	subjects := r.entry.subjects
	if fault.KindOf(err) != fault.BadRecord || len(subjects) == 0 || r.standing.everFitted() || slices.ContainsFunc(subjects, r.mayBeOurs) {
		return err
	}
	return fault.Skippablef("schema %s in %s belongs to subject %.200q and does not fit topic %s (%v); "+
		"check that schema.registry.url is that of its producers", r.entry.id, r.schemas.client.address, subjects[0], r.topic, err)
}

// mayBeOurs is false for a subject that is named after another topic. A mirror prefixes a topic's
// name, and a registry's context prefixes a subject's.
func (r *Reader[S]) mayBeOurs(subject string) bool {
	topic, named := strings.CutSuffix(subject, "-value")
	if !named {
		topic, named = strings.CutSuffix(subject, "-key")
	}
	return !named || strings.HasSuffix(r.topic, topic[strings.LastIndexByte(topic, ':')+1:])
}
