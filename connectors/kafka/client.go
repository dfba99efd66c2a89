// Package kafka is all that Millrace says to Kafka: fetching, offsets, the mirror and dead letters.
//
// It talks to sarama's Broker directly. sarama's Client and consumers take no context, poll in
// the background, and cost an allocation and a channel send for each record.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"millrace/connectors/fault"
)

// Options say where a cluster is and how to log in.
type Options struct {
	Brokers []string
	// Group is the consumer group that holds the mirror.
	Group string
	// ClientID is what brokers know the client by, in their logs and quotas.
	ClientID string
	// Rack lets a leader name a nearer replica to fetch from.
	Rack string
	TLS  *tls.Config
	SASL SASL
}

// DefaultClientID stands for an empty Options.ClientID.
const DefaultClientID = "millrace"

// DisableMetrics turns off sarama's own, for the whole process: nobody reads them, and they take a lock
// for each partition of each fetch. Call it before any Client is used.
func DisableMetrics() { metrics.UseNilMetrics = true }

// Client keeps connections to one cluster. It is safe for concurrent use.
type Client struct {
	options Options
	tokens  tokenCache
	// coordinator is the address that last answered for the group.
	coordinator atomic.Pointer[string]

	mu     sync.Mutex
	closed bool
	idle   map[string][]*conn
	// known are the brokers of the latest metadata.
	known  []string
	failed map[string]time.Time
	// throttles has the last of each route.
	throttles map[route]throttle
	// codecs has what topics took in place of a codec that they refused.
	codecs map[codecChoice]sarama.CompressionCodec
}

// Open returns a client that connects when it is first used.
func Open(options Options) *Client {
	options.ClientID = cmp.Or(options.ClientID, DefaultClientID)
	return &Client{
		options: options, idle: map[string][]*conn{}, failed: map[string]time.Time{},
		throttles: map[route]throttle{}, codecs: map[codecChoice]sarama.CompressionCodec{},
	}
}

// Close closes the idle connections, and each other one when its call returns.
func (c *Client) Close() {
	c.mu.Lock()
	idle := c.idle
	c.idle, c.closed = nil, true
	c.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			conn.close()
		}
	}
}

// use lends a connection to call, which has it to itself. It first waits out the route's throttle.
func (c *Client) use(ctx context.Context, to route, call func(*conn) error) error {
	if err := c.awaitThrottle(ctx, to); err != nil {
		return err
	}
	for {
		conn := c.borrow(to.address)
		reused := conn != nil
		if !reused {
			var err error
			if conn, err = c.connect(ctx, to); err != nil {
				return err
			}
		}
		err := conn.run(ctx, call)
		if err == nil {
			c.noteThrottle(to, conn)
			c.giveBack(to.address, conn)
			return nil
		}
		// After any error sarama's receiver may be out of step with the stream.
		conn.close()
		// Brokers close connections that lie idle, and we learn of it only now.
		if !reused || ctx.Err() != nil || !conn.socket.hungUp() {
			return c.connectionFault(ctx, to.address, err)
		}
	}
}

// connect returns a new connection once the broker will read from it: the greeting may be throttled too.
func (c *Client) connect(ctx context.Context, to route) (*conn, error) {
	conn, err := c.dial(ctx, to.address)
	if err != nil {
		return nil, c.connectionFault(ctx, to.address, err)
	}
	if conn.socket.throttle > 0 {
		c.noteThrottle(to, conn)
		if err := c.awaitThrottle(ctx, to); err != nil {
			c.giveBack(to.address, conn)
			return nil, err
		}
	}
	return conn, nil
}

// borrow passes over throttled connections, so that a commit never waits for a quota on fetches.
func (c *Client) borrow(address string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, conn := range slices.Backward(c.idle[address]) {
		if time.Until(conn.mutedUntil) <= 0 {
			c.idle[address] = slices.Delete(c.idle[address], i, i+1)
			return conn
		}
	}
	return nil
}

func (c *Client) giveBack(address string, conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		conn.close()
		return
	}
	c.idle[address] = append(c.idle[address], conn)
}

// ask sends one request to the broker at address.
func ask[Request, Response any](ctx context.Context, c *Client, address string,
	send func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	err = c.use(ctx, route{address, otherRequests}, func(conn *conn) (err error) {
		if response, err = send(conn.broker, request); err == nil {
			conn.socket.throttle = throttleOf(response)
		}
		return err
	})
	return response, err
}

// anyBroker tries the brokers in turn until call succeeds with one.
func (c *Client) anyBroker(ctx context.Context, call func(ctx context.Context, address string) error) error {
	var worst error
	for _, address := range c.candidates() {
		attempt, cancel := WithTimeout(ctx, attemptTimeout)
		err := call(attempt, address)
		cancel()
		c.mu.Lock()
		if c.failed[address] = time.Now(); err == nil {
			delete(c.failed, address)
		}
		c.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if worst == nil || fault.KindOf(err) > fault.KindOf(worst) {
			worst = err
		}
	}
	if worst == nil {
		return fault.Setupf("no Kafka broker is named: set kafka.brokers")
	}
	return worst
}

// candidates puts the brokers that failed last at the end, so that a caller with little patience
// does not spend it on one frozen broker every time.
func (c *Client) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := slices.Clone(c.options.Brokers)
	for _, address := range c.known {
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return c.failed[a].Compare(c.failed[b]) })
	return addresses
}

// settle repeats call for a few seconds while the cluster answers that a leader or a coordinator
// is on the move, which is routine just after a topic or a group was created.
func settle(ctx context.Context, call func() error) error {
	for wait := 25 * time.Millisecond; ; wait *= 2 {
		err := call()
		if !moving(err) || wait > 2*time.Second {
			return err
		}
		if !sleep(ctx, wait) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
