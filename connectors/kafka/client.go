// Package kafka is the client of one Kafka cluster. It connects and logs in, obeys quotas, reads metadata and offsets,
// commits to a consumer group, and says what a broker's errors mean.
//
// Package fetch reads records through a Client, and package produce writes them. What a reader delivers (Chunk and
// its errors) is declared here, so that its consumers, and the simulation's own reader, do not depend on fetch.
//
// The client calls sarama's Broker directly, because sarama's Client takes no context and polls in the background.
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

	"github.com/rcrowley/go-metrics"

	"millrace/connectors/fault"
	"millrace/internal/retry"
)

// Options say where a cluster is and how to log in.
type Options struct {
	Brokers []string
	// Group is the consumer group to which offsets are committed.
	Group string
	// ClientID names the client in the brokers' logs and quotas.
	ClientID string
	// Rack lets a leader name a nearer replica to fetch from.
	Rack string
	TLS  *tls.Config
	SASL SASL
}

// DefaultClientID is used when Options.ClientID is empty.
const DefaultClientID = "millrace"

// DisableMetrics turns off sarama's metrics for the whole process. Nobody reads them, and they take a lock for each
// partition of each fetch. Call it before any Client is used.
func DisableMetrics() { metrics.UseNilMetrics = true }

// Client keeps connections to one cluster. It is safe for concurrent use.
type Client struct {
	options Options
	tokens  tokenCache
	// coordinator is the address of the broker that last acted as the group's coordinator.
	coordinator atomic.Pointer[string]

	mu     sync.Mutex
	closed bool
	// idle holds the connections that are not in use, by the broker's address.
	idle map[string][]*conn
	// knownBrokers are the addresses in the latest metadata.
	knownBrokers []string
	// failedAt has the time of the failure for each broker whose latest attempt in anyBroker failed.
	failedAt map[string]time.Time
	// throttles has the latest throttle of each route.
	throttles map[route]throttle
}

// Open returns a client that connects when it is first used.
func Open(options Options) *Client {
	options.ClientID = cmp.Or(options.ClientID, DefaultClientID)
	return &Client{
		options:   options,
		idle:      map[string][]*conn{},
		failedAt:  map[string]time.Time{},
		throttles: map[route]throttle{},
	}
}

// Rack returns Options.Rack.
func (c *Client) Rack() string { return c.options.Rack }

// Close closes the idle connections. Each connection that is in use is closed when its call returns.
func (c *Client) Close() {
	c.mu.Lock()
	idle := c.idle
	c.idle = nil
	c.closed = true
	c.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			conn.close()
		}
	}
}

// anyBroker tries the brokers in turn until call succeeds with one. If all fail, it prefers an error that an operator
// can act on to a transient one.
func (c *Client) anyBroker(ctx context.Context, call func(ctx context.Context, address string) error) error {
	var worst error
	for _, address := range c.candidates() {
		attempt, cancel := WithTimeout(ctx, AttemptTimeout)
		err := call(attempt, address)
		cancel()
		c.noteAttempt(address, err)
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

func (c *Client) noteAttempt(address string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.failedAt, address)
	} else {
		c.failedAt[address] = time.Now()
	}
}

// candidates returns all known brokers, with those that failed most recently at the end. Otherwise a caller with
// a short timeout would spend it on the same frozen broker every time.
func (c *Client) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := slices.Clone(c.options.Brokers)
	for _, address := range c.knownBrokers {
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return c.failedAt[a].Compare(c.failedAt[b]) })
	return addresses
}

// RetryOnLeaderChange repeats call for about three seconds while it fails because a leader or a coordinator is
// changing. That is routine just after a topic or a group was created.
func RetryOnLeaderChange(ctx context.Context, call func() error) error {
	const maxRetries = 7
	backoff := retry.Backoff{First: 25 * time.Millisecond, Max: 2 * time.Second}
	for retries := 0; ; retries++ {
		err := call()
		if !IsLeaderChange(err) || retries == maxRetries {
			return err
		}
		if ended := retry.Sleep(ctx, backoff.Delay(retries)); ended != nil {
			return errors.Join(err, ended)
		}
	}
}
