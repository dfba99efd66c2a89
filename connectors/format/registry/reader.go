package registry

import (
	"context"
	"encoding/binary"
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

// Cut splits a message in the registry's framing: a zero byte, a schema's id in four, and the body.
func Cut(message []byte) (id int, body []byte, ok bool) {
	if len(message) < 5 || message[0] != 0 {
		return 0, nil, false
	}
	id = int(int32(binary.BigEndian.Uint32(message[1:])))
	return id, message[5:], id > 0
}

// standing is the evidence that the registry is the one that a topic's producers use. A record that
// does not fit the registry is bad only on such evidence, or a wrong address would dead-letter the topic.
type standing struct {
	// fits is set when a record has been decoded and no stray has come since.
	fits atomic.Bool

	mu sync.Mutex
	// proven is set once any record has been decoded. strays are the records with unknown ids since the last.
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

// Reader finds the schemas of one decoder's records, without a lock while they stay the same.
type Reader[S any] struct {
	schemas  *Schemas[S]
	id       int
	entry    *entry[S]
	topic    string
	standing *standing
}

// NewReader returns a Reader for one goroutine.
func (s *Schemas[S]) NewReader() *Reader[S] { return &Reader[S]{schemas: s} }

// Schema returns the schema with the id that a record carries. Tell Judge how the record fitted it.
func (r *Reader[S]) Schema(ctx context.Context, rec *record.Record, id int) (schema S, err error) {
	if r.standing == nil || r.topic != rec.Partition.Topic {
		r.topic, r.standing = rec.Partition.Topic, r.schemas.standing(rec.Partition.Topic)
	}
	if id == r.id {
		return r.entry.schema, nil
	}
	e, err := r.schemas.get(ctx, id)
	switch {
	case err == nil:
		r.id, r.entry = id, e
		return e.schema, nil
	case !is[stray](err):
		return schema, err
	case r.standing.excuses(place{rec.Partition.Number, rec.Offset}):
		return schema, fault.Badf("%w, though other records of the topic fit that registry; check this record's producer", err)
	}
	return schema, fault.Setupf("%w; check that schema.registry.url and format are those of the producers of topic %s", err, r.topic)
}

// Judge takes the outcome of decoding a body with the last schema, and returns the error to report.
// Another registry may hold another schema under the same id; its subjects give that away.
func (r *Reader[S]) Judge(err error) error {
	if err == nil {
		if !r.standing.fits.Load() {
			r.standing.fits.Store(true)
		}
		return nil
	}
	subjects := r.entry.subjects
	ofTopic := func(subject string) bool { return strings.Contains(":"+subject, ":"+r.topic+"-") }
	if len(subjects) == 0 || slices.ContainsFunc(subjects, ofTopic) || r.standing.everFitted() {
		return err
	}
	return fault.Setupf("schema %d in %s belongs to subject %.200q and does not fit topic %s (%s); "+
		"check that schema.registry.url is that of its producers", r.id, r.schemas.client.address, subjects[0], r.topic, err.Error())
}
