package registry

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
)

const (
	// maxCached bounds the schemas, and the topics, that are remembered.
	maxCached = 2000
	// errorTTL is how long a failure is cached.
	errorTTL = time.Second
	// unknownIDTTL is the same for an id that the registry lacks, because finding that out takes two requests and a wait.
	unknownIDTTL = 5 * time.Second
)

// The kinds of schema.
const (
	Avro     = sr.TypeAvro
	Protobuf = sr.TypeProtobuf
)

// Schemas fetches and compiles each schema once. It is safe for concurrent use.
type Schemas[S any] struct {
	client  *client
	kind    sr.SchemaType
	compile func(Source) (S, error)

	mu      sync.Mutex
	entries map[lookup]*entry[S]
	topics  map[string]*topicEvidence
}

// entry is the outcome for one id. Its other fields are set when done is closed.
type entry[S any] struct {
	id       ID
	done     chan struct{}
	schema   S
	subjects []string
	err      error
	expires  time.Time
}

// NewSchemas does no I/O.
func NewSchemas[S any](o Options, kind sr.SchemaType, compile func(Source) (S, error)) (*Schemas[S], error) {
	c, err := newClient(o)
	return &Schemas[S]{
		client:  c,
		kind:    kind,
		compile: compile,
		entries: map[lookup]*entry[S]{},
		topics:  map[string]*topicEvidence{},
	}, err
}

func (s *Schemas[S]) get(ctx context.Context, l lookup) (*entry[S], error) {
	for {
		e, mustLoad := s.claim(l)
		if mustLoad {
			s.load(ctx, l, e)
			return e, e.err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-e.done:
		}
		if e.err == nil || time.Now().Before(e.expires) {
			return e, e.err
		}
		s.forget(l, e)
	}
}

// claim returns the entry of an id, and whether the caller must load it.
func (s *Schemas[S]) claim(l lookup) (*entry[S], bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[l]; e != nil {
		return e, false
	}
	e := &entry[S]{id: l.id, done: make(chan struct{})}
	remember(s.entries, l, e)
	return e, true
}

func (s *Schemas[S]) forget(l lookup, e *entry[S]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[l] == e {
		delete(s.entries, l)
	}
}

func (s *Schemas[S]) load(ctx context.Context, l lookup, e *entry[S]) {
	defer close(e.done)
	r, err := s.client.fetch(ctx, l)
	switch {
	case err != nil:
	case r.kind != s.kind:
		itsFormat := strings.ToLower(r.kind.String())
		err = unknownIDError{fmt.Errorf("schema %s in %s is for format=%s", l.id, s.client.address, itsFormat)}
	default:
		e.subjects = r.subjects
		if e.schema, err = s.compile(r.Source); err != nil {
			err = fault.Skippablef("schema %s in %s cannot be read: %w", l.id, s.client.address, err)
		}
	}
	e.err = err
	switch {
	case ctx.Err() != nil:
		// Only this caller was cancelled. The entry has expired already, so the others load it again.
	case is[unknownIDError](err):
		e.expires = time.Now().Add(unknownIDTTL)
	default:
		e.expires = time.Now().Add(errorTTL)
	}
}

func (s *Schemas[S]) evidenceFor(topic string) *topicEvidence {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[topic] == nil {
		remember(s.topics, topic, &topicEvidence{})
	}
	return s.topics[topic]
}

// remember adds to a cache, and drops some other key if it is full.
func remember[K comparable, V any](cache map[K]V, key K, value V) {
	for old := range cache {
		if len(cache) < maxCached {
			break
		}
		delete(cache, old)
	}
	cache[key] = value
}
