package kafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// A broker enforces a quota by naming a throttle time in a response, and reading nothing more from
// that connection until it has passed. Apache Kafka also leaves all partitions out of a throttled fetch.

// throttleMemory is how long after its end a throttle is still reported, which bridges the pauses between them.
const throttleMemory = 5 * time.Second

// requestKind tells apart the requests that have quotas of their own.
type requestKind string

const (
	fetches       requestKind = "fetches"
	writes        requestKind = "writes"
	otherRequests requestKind = "requests"
)

// route is the requests of one kind to one broker. They wait out a throttle together, and hold up no others.
type route struct {
	address string
	kind    requestKind
}

// throttle says that a broker holds a client to a quota. It is a passing fault.
type throttle struct {
	route
	clientID string
	length   time.Duration
	until    time.Time
}

func (t throttle) Error() string {
	return fmt.Sprintf("Kafka is throttling this connector: broker %s last held its %s back for %d ms. "+
		"To go faster, raise the quota of its user, of client id %q or of the cluster", t.address, t.kind, t.length.Milliseconds(), t.clientID)
}

// Throttled describes the throttle that ends last, or returns nil if none is in force or has just ended.
func (c *Client) Throttled() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var last throttle
	for _, t := range c.throttles {
		if t.until.After(last.until) {
			last = t
		}
	}
	if time.Since(last.until) > throttleMemory {
		return nil
	}
	return last
}

// noteThrottle takes in the throttle time of a connection's last response.
func (c *Client) noteThrottle(to route, conn *conn) {
	length := conn.socket.throttle
	if length <= 0 {
		return
	}
	conn.mutedUntil = time.Now().Add(length)
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn.mutedUntil.After(c.throttles[to].until) {
		c.throttles[to] = throttle{route: to, clientID: c.options.ClientID, length: length, until: conn.mutedUntil}
	}
}

// awaitThrottle waits out a route's throttle, if it has one.
func (c *Client) awaitThrottle(ctx context.Context, to route) error {
	c.mu.Lock()
	t := c.throttles[to]
	c.mu.Unlock()
	wait := time.Until(t.until)
	if wait <= 0 {
		return nil
	}
	extendTimeouts(ctx, wait)
	if !sleep(ctx, wait) {
		return fmt.Errorf("%w: %w", context.Cause(ctx), t)
	}
	return nil
}

// throttleOf returns the throttle time of a response to ask. sarama has no exported way to it.
func throttleOf(response any) time.Duration {
	var millis int32
	switch r := response.(type) {
	case *sarama.FindCoordinatorResponse:
		return r.ThrottleTime
	case *sarama.CreateTopicsResponse:
		return r.ThrottleTime
	case *sarama.DescribeConfigsResponse:
		return r.ThrottleTime
	case *sarama.DeleteOffsetsResponse:
		return r.ThrottleTime
	case *sarama.InitProducerIDResponse:
		return r.ThrottleTime
	case *sarama.MetadataResponse:
		millis = r.ThrottleTimeMs
	case *sarama.OffsetResponse:
		millis = r.ThrottleTimeMs
	case *sarama.OffsetCommitResponse:
		millis = r.ThrottleTimeMs
	case *sarama.OffsetFetchResponse:
		millis = r.ThrottleTimeMs
	case *sarama.DescribeGroupsResponse:
		millis = r.ThrottleTimeMs
	case *sarama.ListGroupsResponse:
		millis = r.ThrottleTime
	}
	return time.Duration(millis) * time.Millisecond
}

// greetingThrottle returns the throttle time in the start of a response to ApiVersions 3, which sarama drops.
func greetingThrottle(response []byte) time.Duration {
	// The size, the correlation id and the error come first. Each API has three numbers and an empty list of tags.
	const codeAt, apisAt, apiBytes = 8, 10, 7
	if len(response) <= apisAt || binary.BigEndian.Uint16(response[codeAt:]) != 0 {
		return 0
	}
	apisPlusOne, width := binary.Uvarint(response[apisAt:])
	if apisPlusOne == 0 || apisPlusOne > uint64(len(response)) {
		return 0
	}
	at := apisAt + width
	for range apisPlusOne - 1 {
		if at += apiBytes; at > len(response) || response[at-1] != 0 {
			return 0
		}
	}
	if at+4 > len(response) {
		return 0
	}
	return time.Duration(int32At(response, at)) * time.Millisecond
}
