package connections

import (
	"net"
	"time"
)

const (
	// connectionBytes covers a connection's goroutines and buffers, and a small request.
	connectionBytes = 40 << 10
	// freeHeaderBytes are part of that. Each further byte can become headerFactor bytes, in a map of short fields.
	freeHeaderBytes, headerFactor = 3 << 10, 32
	// timePerByte is the waiting that a byte makes up for: a caller that moves 1 kB a second is not stalled.
	timePerByte = time.Millisecond
)

// wait is a set of things that a connection waits for.
type wait uint8

const (
	forRequest wait = 1 << iota
	forBody
	forReader
	forRoom
)

// conn is a connection that knows when it waits for its caller. Its limiter's lock guards it.
type conn struct {
	net.Conn
	limiter *Limiter

	cost   int64
	closed bool
	// waits is what it has waited for since then, and earlier how long this request waited before that.
	waits   wait
	since   time.Time
	earlier time.Duration
	// headerBytes counts what has been read while waiting for a request.
	headerBytes int
	// bodyLeft is set until the request's body has been read.
	bodyLeft bool
	// transfer is set for a request that may be slow.
	transfer bool
	// ownDeadline is set while a handler's deadline for writing holds.
	ownDeadline bool
}

func (c *conn) locked(change func()) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	change()
}

func (c *conn) setCost(cost int64) {
	if !c.closed {
		c.limiter.used += cost - c.cost
		c.cost = cost
	}
}

func (c *conn) waited(now time.Time) time.Duration {
	if c.waits == 0 {
		return c.earlier
	}
	return c.earlier + now.Sub(c.since)
}

func (c *conn) startWait(w wait) {
	if c.waits == 0 {
		c.since = time.Now()
	}
	c.waits |= w
}

// endWait ends a wait in which so many bytes moved.
func (c *conn) endWait(w wait, bytes int) {
	if c.waits == w {
		c.earlier = max(c.waited(time.Now())-time.Duration(bytes)*timePerByte, 0)
	}
	c.waits &^= w
}

// awaitRequest forgets the last request.
func (c *conn) awaitRequest() {
	c.locked(func() {
		c.setCost(connectionBytes)
		c.waits, c.earlier = 0, 0
		c.headerBytes = 0
		c.bodyLeft, c.transfer, c.ownDeadline = false, false, false
		c.startWait(forRequest)
	})
}

// startRequest follows the last byte of a header.
func (c *conn) startRequest(hasBody bool) {
	c.locked(func() {
		c.waits, c.earlier = 0, 0
		c.bodyLeft = hasBody
	})
}

// endBody tells reads of the body from net/http's watch for a caller that hangs up.
func (c *conn) endBody() {
	c.locked(func() {
		c.bodyLeft = false
		c.waits &^= forBody
	})
}

func (c *conn) Read(p []byte) (int, error) {
	c.locked(func() {
		if c.bodyLeft {
			c.startWait(forBody)
		}
	})
	n, err := c.Conn.Read(p)
	header := 0
	c.locked(func() {
		c.endWait(forBody, n)
		if c.waits&forRequest != 0 {
			c.headerBytes += n
			header = min(n, c.headerBytes-freeHeaderBytes)
		}
	})
	if header > 0 {
		if err := c.limiter.charge(c, int64(header)*headerFactor); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	var own bool
	c.locked(func() {
		c.startWait(forReader)
		own = c.ownDeadline
	})
	if !own {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(ReplyTime)) // If it is closed, Write says so.
	}
	n, err := c.Conn.Write(p)
	c.locked(func() { c.endWait(forReader, n) })
	return n, err
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.locked(func() { c.ownDeadline = !t.IsZero() })
	return c.Conn.SetWriteDeadline(t)
}

// CloseWrite lets net/http end a reply to a request whose body it leaves unread, before it hangs up.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) Close() (err error) {
	c.locked(func() { err = c.close() })
	return err
}

func (c *conn) close() error {
	c.setCost(0)
	c.closed = true
	delete(c.limiter.conns, c)
	return c.Conn.Close()
}
