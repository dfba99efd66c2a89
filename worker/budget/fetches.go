package budget

import (
	"context"

	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/worker/scan"
)

const (
	// A scan has up to maxScanFetches under way, over all brokers, and each asks for up to maxFetchBytes.
	maxScanFetches = 4
	maxFetchBytes  = scan.Memory / maxScanFetches
	// singleFetchBytes is what a scan asks for if it may have only one fetch under way.
	singleFetchBytes = 4 * minGrant
	// uncountedGrant is granted when no memory is left. The fetch then fails with an error that says how much it needs.
	uncountedGrant = 1
)

// Bound returns a source whose scans take their memory from the reservation. One that lacks memory
// ends with a *memory.ShortError.
func (r *Reservation) Bound(source scan.Source) scan.Source {
	if r.oneFetch {
		return boundSource{Source: source, memory: r, fetches: 1, grant: singleFetchBytes}
	}
	grant := min(maxFetchBytes, max(r.Size()/16, minGrant))
	return boundSource{Source: source, memory: r, fetches: maxScanFetches, grant: grant}
}

// BoundToOneBatch is Bound for a scan that wants just one record batch.
func (r *Reservation) BoundToOneBatch(source scan.Source) scan.Source {
	r.oneFetch = true
	return boundSource{Source: source, memory: r, fetches: 1, grant: minGrant}
}

// Bound is Reservation.Bound for an allowance.
func (a Allowance) Bound(source scan.Source) scan.Source {
	return boundSource{Source: source, memory: a, fetches: 1, grant: singleFetchBytes}
}

// BoundToSeveralFetches is Bound for a scan that a batch waits for.
func (a Allowance) BoundToSeveralFetches(source scan.Source) scan.Source {
	grant := min(maxFetchBytes, max(a.MaxBytes/16, minGrant))
	return boundSource{Source: source, memory: a, fetches: maxScanFetches, grant: grant}
}

// boundSource limits each reader to a fixed number of fetches at a time, each of grant bytes from memory.
type boundSource struct {
	scan.Source
	memory  memory.Source
	fetches int
	grant   int64
}

func (s boundSource) NewReader(c kafka.Consumer) scan.Reader {
	bound := boundConsumer{Consumer: c, memory: s.memory, fetching: make(chan struct{}, s.fetches), grant: s.grant}
	return s.Source.NewReader(bound)
}

type boundConsumer struct {
	kafka.Consumer
	memory memory.Source
	// fetching has an element for each fetch under way.
	fetching chan struct{}
	grant    int64
}

func (c boundConsumer) Reserve(ctx context.Context, _, _ int64) (int64, error) {
	select {
	case c.fetching <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if c.memory.Take(0, c.grant) != nil {
		return uncountedGrant, nil
	}
	return c.grant, nil
}

func (c boundConsumer) Release(granted int64) {
	if granted != uncountedGrant {
		c.memory.Give(granted)
	}
	<-c.fetching
}

// FetchMemory implements kafka.Bounded.
func (c boundConsumer) FetchMemory() memory.Source { return c.memory }
