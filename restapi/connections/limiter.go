// Package connections bounds the memory and the time that the API's callers can take.
//
// Each connection counts for what it may hold: its buffers, its request's header and body, and a reply
// that has not been read. When they reach the limit together, the one that has kept the most memory
// waiting for the longest is closed. So callers that stall make way for those that do not.
package connections

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"millrace/internal/retry"
)

const (
	// gracePeriod is how long a caller may keep the worker waiting before its connection can be closed for room.
	gracePeriod = 100 * time.Millisecond
	// roomTimeout is how long a connection waits for room, and roomPollInterval how often it checks.
	roomTimeout      = 5 * time.Second
	roomPollInterval = 20 * time.Millisecond
)

// ErrFull says that other requests hold all the memory that there is for requests.
var ErrFull = errors.New("the worker has too many requests under way; try again in a moment")

// Limiter shares a fixed amount of memory among the connections of a server.
type Limiter struct {
	limit int64

	// mu also guards each connection.
	mu    sync.Mutex
	used  int64
	conns map[*conn]struct{}
}

// NewLimiter returns a limiter that shares out limit bytes.
func NewLimiter(limit int64) *Limiter { return &Limiter{limit: limit, conns: map[*conn]struct{}{}} }

// Used returns the bytes that all connections count for.
func (l *Limiter) Used() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used
}

// Listen returns a listener whose connections are counted. TLS goes on top of it.
func (l *Limiter) Listen(inner net.Listener) net.Listener { return listener{inner, l} }

type listener struct {
	net.Listener
	limiter *Limiter
}

// Accept waits for room, so further callers wait in the system's queue.
func (s listener) Accept() (net.Conn, error) {
	for {
		inner, err := s.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: inner, limiter: s.limiter}
		if s.limiter.charge(c, connectionBytes) == nil {
			c.awaitRequest()
			return c, nil
		}
		_ = c.Close()
	}
}

// charge adds to what a connection counts for, once there is room.
func (l *Limiter) charge(c *conn, bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	deadline := time.Now().Add(roomTimeout)
	for !c.closed {
		// One request that needs more than half of the limit may pass it, while all others hold half at most.
		isOnlyLargeOne := c.cost+bytes > l.limit/2 && l.used-c.cost <= l.limit/2
		if l.used+bytes <= l.limit || isOnlyLargeOne {
			l.conns[c] = struct{}{}
			c.setCost(c.cost + bytes)
			return nil
		}
		now := time.Now()
		if worst := l.worst(now); worst != nil && worst.waited(now) >= gracePeriod {
			_ = worst.close()
			continue
		}
		if now.After(deadline) {
			return ErrFull
		}
		// This counts as waiting, so that it can be closed too. Otherwise connections could deadlock,
		// each waiting for the memory of the others.
		c.startWait(forRoom)
		l.mu.Unlock()
		_ = retry.Sleep(context.Background(), roomPollInterval)
		l.mu.Lock()
		c.endWait(forRoom, 0)
	}
	return net.ErrClosed
}

// worst returns the connection that has kept the most memory waiting for the longest, or nil if none waits.
func (l *Limiter) worst(now time.Time) (worst *conn) {
	var heldBySlow int64
	for c := range l.conns {
		if c.mayBeSlow {
			heldBySlow += c.cost
		}
	}
	maxWeight := -1.0
	for c := range l.conns {
		if c.mayBeSlow && heldBySlow <= l.limit/4 {
			continue
		}
		if weight := float64(c.cost) * c.waited(now).Seconds(); c.waits != 0 && weight > maxWeight {
			worst = c
			maxWeight = weight
		}
	}
	return worst
}

// busy reports whether requests that are being worked on hold most of the memory. Those cannot be
// closed for room, so the rest is kept for probes and other workers.
func (l *Limiter) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	threshold := l.limit * 2 / 3
	if l.used <= threshold {
		return false
	}
	var working int64
	for c := range l.conns {
		// A request that is still reading its body does not count, since it can be closed if it stalls.
		// One that MayBeSlow has marked does count, since it is usually not closed.
		if c.waits == 0 && (!c.bodyUnread || c.mayBeSlow) {
			working += min(c.cost, l.limit/4)
		}
	}
	return working > threshold
}
