package budget

import (
	"context"

	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/worker/scan"
)

const (
	// A scan has so many fetches under way, over all brokers, and each asks for up to scanFetch bytes.
	scanFetches = 4
	scanFetch   = scan.Memory / scanFetches
)

// Bound returns a source whose scans take their memory from the reservation. One that lacks memory
// ends with a *memory.ShortError.
func (r *Reservation) Bound(source scan.Source) scan.Source {
	if r.oneFetch {
		return boundSource{source, r, 1, leastGrant * 4}
	}
	return boundSource{source, r, scanFetches, min(scanFetch, max(r.Size()/16, leastGrant))}
}

// BoundToOneBatch is Bound for a scan that wants just one producer's batch.
func (r *Reservation) BoundToOneBatch(source scan.Source) scan.Source {
	r.oneFetch = true
	return boundSource{source, r, 1, leastGrant}
}

// Bound is Reservation.Bound for an allowance.
func (a Allowance) Bound(source scan.Source) scan.Source {
	return boundSource{source, a, 1, leastGrant * 4}
}

type boundSource struct {
	scan.Source
	memory  memory.Source
	fetches int
	grant   int64
}

func (s boundSource) NewReader(c kafka.Consumer) scan.Reader {
	return s.Source.NewReader(boundConsumer{c, s.memory, make(chan struct{}, s.fetches), s.grant})
}

type boundConsumer struct {
	kafka.Consumer
	memory memory.Source
	// turns has an element for each fetch under way.
	turns chan struct{}
	grant int64
}

func (c boundConsumer) Reserve(ctx context.Context, _, _ int64) (int64, error) {
	select {
	case c.turns <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if c.memory.Take(0, c.grant) != nil {
		// The fetch itself then says what it lacks.
		return crumb, nil
	}
	return c.grant, nil
}

// crumb is a grant that is not booked.
const crumb = 1

func (c boundConsumer) Release(granted int64) {
	if granted != crumb {
		c.memory.Give(granted)
	}
	<-c.turns
}

// FetchMemory implements kafka.Bounded.
func (c boundConsumer) FetchMemory() memory.Source { return c.memory }
