package task

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/worker/metrics"
)

// call is a request to ClickHouse, Kafka or etcd that has not yet returned.
type call struct {
	server metrics.Cause
	// what names the request in the status, as in "an insert into db.t".
	what    string
	started time.Time
	// batch is nil for a call that is made for the whole task.
	batch *batch
}

// callList has a task's calls, oldest first, so that the status can name one that hangs. It has its own lock.
type callList struct {
	mu    sync.Mutex
	calls []*call
}

type batchKey struct{}

// withBatch returns a context whose calls count as those of a batch.
func withBatch(ctx context.Context, b *batch) context.Context {
	return context.WithValue(ctx, batchKey{}, b)
}

// begin adds a call to the list, until end is called.
func (l *callList) begin(ctx context.Context, server metrics.Cause, what string) (end func()) {
	b, _ := ctx.Value(batchKey{}).(*batch)
	c := &call{server: server, what: what, started: time.Now(), batch: b}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, c)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls = slices.DeleteFunc(l.calls, func(other *call) bool { return other == c })
	}
}

// startedBy returns the calls that had started by a time, newest first. So a call comes before any that it is a
// part of, as the fence is of an insert.
func (l *callList) startedBy(latest time.Time) (calls []*call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Backward(l.calls) {
		if !c.started.After(latest) {
			calls = append(calls, c)
		}
	}
	return calls
}
