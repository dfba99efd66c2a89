// Package connections bounds the memory and the time that the API's callers can take.
//
// Each connection counts for what it may hold: its buffers, its request's header and body, and a reply
// that has not been read. When they reach the limit together, the one that has kept the most memory
// waiting for the longest is closed. So callers that stall make way for those that do not.
package connections

import (
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// grace is how long a caller may keep the worker waiting before its connection can be closed for room.
	grace = 100 * time.Millisecond
	// roomWait is how long a connection waits for room, and roomPoll how often it looks.
	roomWait, roomPoll = 5 * time.Second, 20 * time.Millisecond
)

// ErrFull says that other requests hold all the memory that there is for requests.
var ErrFull = errors.New("the worker has too many requests under way; try again in a moment")

// Limiter shares some bytes among the connections of a server.
type Limiter struct {
	limit int64

	// mu also guards each connection.
	mu    sync.Mutex
	used  int64
	conns map[*conn]struct{}
}

// NewLimiter returns a limiter of so many bytes.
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
	for giveUp := time.Now().Add(roomWait); !c.closed; {
		// A request that needs more than half of the limit goes alone.
		if l.used+bytes <= l.limit || c.cost+bytes > l.limit/2 && l.used-c.cost <= l.limit/2 {
			l.conns[c] = struct{}{}
			c.setCost(c.cost + bytes)
			return nil
		}
		now := time.Now()
		if worst := l.worst(now); worst != nil && worst.waited(now) >= grace {
			_ = worst.close()
			continue
		}
		if now.After(giveUp) {
			return ErrFull
		}
		// It may be waiting for others that wait for what it holds.
		c.startWait(forRoom)
		l.mu.Unlock()
		time.Sleep(roomPoll)
		l.mu.Lock()
		c.endWait(forRoom, 0)
	}
	return net.ErrClosed
}

// worst returns the connection that has kept the most memory waiting for the longest, or nil if none waits.
func (l *Limiter) worst(now time.Time) (worst *conn) {
	var transfers int64
	for c := range l.conns {
		if c.transfer {
			transfers += c.cost
		}
	}
	most := -1.0
	for c := range l.conns {
		if c.transfer && transfers <= l.limit/4 {
			continue
		}
		if weight := float64(c.cost) * c.waited(now).Seconds(); c.waits != 0 && weight > most {
			worst, most = c, weight
		}
	}
	return worst
}

// busy reports whether requests that are being worked on hold most of the memory. Those cannot be
// closed for room, so the rest is kept for probes and other workers.
func (l *Limiter) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	most := l.limit * 2 / 3
	if l.used <= most {
		return false
	}
	var working int64
	for c := range l.conns {
		// An upload that is between two reads may yet stall, and can be closed then.
		if c.waits == 0 && (!c.bodyLeft || c.transfer) {
			working += min(c.cost, l.limit/4)
		}
	}
	return working > most
}
