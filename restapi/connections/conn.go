package connections

import (
	"net"
	"time"
)

const (
	// connectionBytes covers a connection's goroutines and buffers, and a small request.
	connectionBytes = 40 << 10
	// freeHeaderBytes of a header are covered by connectionBytes.
	freeHeaderBytes = 3 << 10
	// headerFactor is the memory that each further byte can take, if the header has many short fields.
	headerFactor = 32
	// timePerByte is taken off a connection's waiting time for each byte that it moves. So a caller that
	// moves 1 kB a second does not count as stalled.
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

	// cost is the memory that the limiter counts for the connection.
	cost   int64
	closed bool
	// waits is what the connection is waiting for, since waitingSince.
	waits        wait
	waitingSince time.Time
	// waitedBefore sums the earlier waits of this request.
	waitedBefore time.Duration
	// headerBytes counts what has been read while waiting for a request.
	headerBytes int
	// bodyUnread is set until the request's body has been read.
	bodyUnread bool
	// mayBeSlow is set by MayBeSlow.
	mayBeSlow bool
	// hasHandlerDeadline is set while a handler's write deadline replaces ReplyTimeout.
	hasHandlerDeadline bool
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
		return c.waitedBefore
	}
	return c.waitedBefore + now.Sub(c.waitingSince)
}

func (c *conn) startWait(w wait) {
	if c.waits == 0 {
		c.waitingSince = time.Now()
	}
	c.waits |= w
}

// endWait ends a wait during which the given number of bytes were transferred.
func (c *conn) endWait(w wait, bytes int) {
	if c.waits == w {
		c.waitedBefore = max(c.waited(time.Now())-time.Duration(bytes)*timePerByte, 0)
	}
	c.waits &^= w
}

// awaitRequest resets the connection for its next request.
func (c *conn) awaitRequest() {
	c.locked(func() {
		c.setCost(connectionBytes)
		c.waits = 0
		c.waitedBefore = 0
		c.headerBytes = 0
		c.bodyUnread = false
		c.mayBeSlow = false
		c.hasHandlerDeadline = false
		c.startWait(forRequest)
	})
}

// startRequest is called once a request's header has been read.
func (c *conn) startRequest(hasBody bool) {
	c.locked(func() {
		c.waits = 0
		c.waitedBefore = 0
		c.bodyUnread = hasBody
	})
}

// endBody is called at the end of the body. net/http then keeps a read open to notice a caller that
// hangs up, and that read must not count as waiting for the caller.
func (c *conn) endBody() {
	c.locked(func() {
		c.bodyUnread = false
		c.waits &^= forBody
	})
}

func (c *conn) Read(p []byte) (int, error) {
	c.locked(func() {
		if c.bodyUnread {
			c.startWait(forBody)
		}
	})
	n, err := c.Conn.Read(p)
	chargeable := 0
	c.locked(func() {
		c.endWait(forBody, n)
		if c.waits&forRequest != 0 {
			c.headerBytes += n
			chargeable = min(n, c.headerBytes-freeHeaderBytes)
		}
	})
	if chargeable > 0 {
		if err := c.limiter.charge(c, int64(chargeable)*headerFactor); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	var hasDeadline bool
	c.locked(func() {
		c.startWait(forReader)
		hasDeadline = c.hasHandlerDeadline
	})
	if !hasDeadline {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(ReplyTimeout)) // This fails only if it is closed, as Write will.
	}
	n, err := c.Conn.Write(p)
	c.locked(func() { c.endWait(forReader, n) })
	return n, err
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.locked(func() { c.hasHandlerDeadline = !t.IsZero() })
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
