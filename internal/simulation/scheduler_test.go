package simulation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing/synctest"
	"time"
)

// scheduler runs events one at a time, each once every other goroutine is blocked. Only events draw
// random numbers and change the servers.
type scheduler struct {
	rand   *rand.Rand
	began  time.Time
	events []event
	// trace is nil unless one is kept.
	trace []string

	mu       sync.Mutex
	requests []*request
	arrived  chan struct{}
}

type event struct {
	at  time.Time
	run func()
}

// request is a call that the scheduler has not yet seen.
type request struct {
	ctx  context.Context
	name string
	send func()
	// A send on identify makes the caller set goroutine to its own number.
	identify  chan struct{}
	goroutine int
}

func (s *scheduler) logf(format string, args ...any) {
	if s.trace != nil {
		s.trace = append(s.trace, fmt.Sprintf("%14.9f ", time.Since(s.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// upTo returns a random duration. It is exact to the nanosecond, so that two timers hardly ever fire together.
func (s *scheduler) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(s.rand.Int64N(int64(limit)))
}

func (s *scheduler) oneIn(n int) bool { return s.rand.IntN(n) == 0 }

func pick[T any](s *scheduler, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *scheduler) after(d time.Duration, run func()) {
	at := time.Now().Add(d)
	i := len(s.events)
	for i > 0 && s.events[i-1].at.After(at) {
		i--
	}
	s.events = slices.Insert(s.events, i, event{at, run})
}

// runUntil reports whether done came true in time.
func (s *scheduler) runUntil(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		synctest.Wait()
		s.sendRequests()
		now := time.Now()
		next := deadline
		if len(s.events) > 0 && s.events[0].at.Before(next) {
			next = s.events[0].at
		}
		switch {
		case next.After(now):
			timer.Reset(next.Sub(now))
			select {
			case <-timer.C:
			case <-s.arrived:
			}
		case !now.Before(deadline):
			return false
		default:
			e := s.events[0]
			s.events = s.events[1:]
			e.run()
			if done() {
				synctest.Wait()
				return true
			}
		}
	}
}

// sendRequests sends the new requests in an order that does not depend on which goroutine ran first.
func (s *scheduler) sendRequests() {
	s.mu.Lock()
	requests := slices.DeleteFunc(s.requests, func(r *request) bool { return r.ctx.Err() != nil })
	s.requests = nil
	s.mu.Unlock()
	select {
	case <-s.arrived:
	default:
	}
	slices.SortFunc(requests, func(a, b *request) int {
		if a.name != b.name {
			return cmp.Compare(a.name, b.name)
		}
		return a.goroutineOrder() - b.goroutineOrder()
	})
	for _, r := range requests {
		r.send()
	}
}

// goroutineOrder orders requests of the same name, such as those of two batches that were cut together.
// On one processor, goroutines are numbered in the order of their creation.
func (r *request) goroutineOrder() int {
	if r.goroutine == 0 {
		r.identify <- struct{}{}
		synctest.Wait()
	}
	return r.goroutine
}

func goroutineNumber() int {
	header := make([]byte, 40)
	runtime.Stack(header, false)
	n, _ := strconv.Atoi(string(bytes.Fields(header)[1]))
	return n
}

// call simulates a call to a server: one event runs serve, and a later one delivers the result. A request that was
// sent is served even if its caller has given up or died. A frozen worker neither sends nor receives.
func call[T any](ctx context.Context, r *runner, name string, serve func() (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	w := r.world
	replied := make(chan reply, 1)
	req := &request{ctx: ctx, name: r.name + " " + name, identify: make(chan struct{})}
	req.send = func() {
		w.maybeFailWorker(r.worker, name)
		r.worker.whenAwake(func() {
			if r.worker.dead || ctx.Err() != nil {
				replied <- reply{err: context.Canceled}
				return
			}
			w.after(w.latency(), func() {
				value, err := serve()
				if w.trace != nil {
					w.logf("%s: %v", req.name, err)
				}
				w.after(w.latency(), func() { r.worker.whenAwake(func() { replied <- reply{value, err} }) })
			})
		})
	}
	w.mu.Lock()
	w.requests = append(w.requests, req)
	w.mu.Unlock()
	notify(w.arrived)
	for {
		select {
		case got := <-replied:
			return got.value, got.err
		case <-req.identify:
			req.goroutine = goroutineNumber()
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}

// do is a call without a result.
func do(ctx context.Context, r *runner, name string, serve func() error) error {
	_, err := call(ctx, r, name, func() (struct{}, error) { return struct{}{}, serve() })
	return err
}

func nothing() error { return nil }

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
