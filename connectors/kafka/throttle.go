package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"millrace/internal/retry"
)

// A broker enforces a quota by naming a throttle time in a response, and reading nothing more from
// that connection until it has passed. Apache Kafka also leaves all partitions out of a throttled fetch.

// throttleReportTime is how long a throttle is still reported after it has ended. Without that, the status would
// flicker between one throttle and the next.
const throttleReportTime = 5 * time.Second

// requestKind tells apart the requests that have quotas of their own.
type requestKind string

const (
	fetches       requestKind = "fetches"
	writes        requestKind = "writes"
	otherRequests requestKind = "requests"
)

// route identifies the requests of one kind to one broker. A throttle delays only the requests of its route.
type route struct {
	address string
	kind    requestKind
}

// throttle says that a broker is enforcing a quota on the client. It is a transient fault.
type throttle struct {
	route
	clientID string
	length   time.Duration
	until    time.Time
}

func (t throttle) Error() string {
	return fmt.Sprintf("Kafka is throttling this connector: broker %s last held its %s back for %d ms. "+
		"To go faster, raise the quota of its user, of client id %q or of the cluster",
		t.address, t.kind, t.length.Milliseconds(), t.clientID)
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
	if time.Since(last.until) > throttleReportTime {
		return nil
	}
	return last
}

// noteThrottle records the throttle time of a connection's last response.
func (c *Client) noteThrottle(to route, conn *conn) {
	length := conn.socket.Throttle
	if length <= 0 {
		return
	}
	conn.throttledUntil = time.Now().Add(length)
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn.throttledUntil.After(c.throttles[to].until) {
		c.throttles[to] = throttle{route: to, clientID: c.options.ClientID, length: length, until: conn.throttledUntil}
	}
}

// awaitThrottle waits until a route's throttle, if it has one, has ended.
func (c *Client) awaitThrottle(ctx context.Context, to route) error {
	c.mu.Lock()
	t := c.throttles[to]
	c.mu.Unlock()
	wait := time.Until(t.until)
	if wait <= 0 {
		return nil
	}
	extendTimeouts(ctx, wait)
	if retry.Sleep(ctx, wait) != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), t)
	}
	return nil
}

// AwaitFetchThrottle waits until fetches from a broker are not throttled. Fetch waits too, but a caller can use this to
// wait before it reserves memory.
func (c *Client) AwaitFetchThrottle(ctx context.Context, address string) error {
	return c.awaitThrottle(ctx, route{address, fetches})
}

// throttleOf returns the throttle time of a response to Call. sarama exports no interface for it.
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
