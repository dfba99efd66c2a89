package clickhouse

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/dbname"
)

// acquaintanceLife is how long new clients build on what an earlier one has learned.
const acquaintanceLife = time.Minute

// Servers lets clients share what they learn about an address, which costs several times as many
// queries as a look. The zero value is ready, and nil shares nothing.
type Servers struct {
	mu    sync.Mutex
	known map[string]*acquaintance
}

// acquaintance is what is known of one address, for one user with one set of settings.
type acquaintance struct {
	made    time.Time
	release atomic.Pointer[release]
	sole    atomic.Pointer[soleServer]
	model   atomic.Pointer[model]
}

// model is what the latest look had to ask. A new table is likely of its kind, and then takes one query.
type model struct {
	name  dbname.Table
	asked questions
}

func (m *model) questionsFor(name dbname.Table) questions {
	like := questions{}
	for q := range m.asked {
		switch {
		case q.cluster != "":
		case q.name == m.name:
			like[question{topic: q.topic, name: name}] = true
		case q.topic == &aboutDefault || q.topic == &aboutReplicatedDefault:
			like[q] = true
		}
	}
	return like
}

func (s *Servers) at(address string, opts *Options) *acquaintance {
	if s == nil {
		return &acquaintance{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.known, func(_ string, a *acquaintance) bool { return time.Since(a.made) > acquaintanceLife })
	if s.known == nil {
		s.known = map[string]*acquaintance{}
	}
	key := fmt.Sprintf("%q %q %q", address, opts.User, opts.Settings)
	if s.known[key] == nil {
		s.known[key] = &acquaintance{made: time.Now()}
	}
	return s.known[key]
}
