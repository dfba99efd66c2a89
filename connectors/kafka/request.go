package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/kafka/wire"
	"millrace/connectors/memory"
)

// Call sends one request to the broker at address. send is a method of sarama.Broker, such as
// (*sarama.Broker).CreateTopics. Fetch and Produce requests have methods of their own.
func Call[Request, Response any](
	ctx context.Context, c *Client, address string,
	send func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	err = c.withConn(ctx, route{address, otherRequests}, func(conn *conn) (err error) {
		response, err = send(conn.broker, request)
		if err == nil {
			conn.socket.Throttle = throttleOf(response)
		}
		return err
	})
	return response, err
}

// FetchResult is the outcome of a Fetch request. After an error, only its Traffic is valid.
type FetchResult struct {
	// Response has everything but the records.
	Response *sarama.FetchResponse
	// Records should be released when they are no longer needed.
	Records *wire.Buffer
	Traffic wire.Traffic
}

// Fetch sends a Fetch request to the broker at address. The meter counts the memory of the records.
func (c *Client) Fetch(
	ctx context.Context, address string, request *sarama.FetchRequest, meter *memory.Meter,
) (result FetchResult, err error) {
	err = c.withConn(ctx, route{address, fetches}, func(conn *conn) error {
		conn.socket.Meter = meter
		response, err := conn.broker.Fetch(request)
		if err != nil {
			result = FetchResult{Traffic: conn.socket.Traffic}
			return err
		}
		conn.socket.Throttle = response.ThrottleTime
		result = FetchResult{Response: response, Records: conn.socket.TakeRecords(), Traffic: conn.socket.Traffic}
		if response.ErrorCode != 0 {
			return sarama.KError(response.ErrorCode)
		}
		return nil
	})
	return result, err
}

// Produce sends a Produce request to the broker at address. noReply reports that an attempt got no response, so its
// records may have been written. That can be so without an error, since the request is sent again on a new connection
// if an idle one turns out to be closed.
func (c *Client) Produce(
	ctx context.Context, address string, request *sarama.ProduceRequest,
) (response *sarama.ProduceResponse, noReply bool, err error) {
	err = c.withConn(ctx, route{address, writes}, func(conn *conn) (err error) {
		response, err = conn.broker.Produce(request)
		if err != nil {
			noReply = true
			return err
		}
		conn.socket.Throttle = response.ThrottleTime
		return nil
	})
	return response, noReply, err
}

// withConn waits until the route is not throttled, and then gives call a connection for its sole use.
func (c *Client) withConn(ctx context.Context, to route, call func(*conn) error) error {
	if err := c.awaitThrottle(ctx, to); err != nil {
		return err
	}
	for {
		conn := c.takeIdle(to.address)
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
			c.putIdle(to.address, conn)
			return nil
		}
		// After any error, sarama may have lost its place in the stream of responses.
		conn.close()
		// Brokers close idle connections, which shows only when the next request fails. That request is tried again.
		closedWhileIdle := reused && ctx.Err() == nil && conn.socket.HungUp()
		if !closedWhileIdle {
			return c.connectionError(ctx, to.address, err)
		}
	}
}

// connect returns a new connection. The broker may throttle even its first request, ApiVersions, and connect then waits
// until the broker reads from the connection again.
func (c *Client) connect(ctx context.Context, to route) (*conn, error) {
	conn, err := c.dial(ctx, to.address)
	if err != nil {
		return nil, c.connectionError(ctx, to.address, err)
	}
	if conn.socket.Throttle > 0 {
		c.noteThrottle(to, conn)
		if err := c.awaitThrottle(ctx, to); err != nil {
			c.putIdle(to.address, conn)
			return nil, err
		}
	}
	return conn, nil
}

// takeIdle returns an idle connection, or nil. It skips throttled ones, so that a commit never waits because of a quota
// on fetches.
func (c *Client) takeIdle(address string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, conn := range slices.Backward(c.idle[address]) {
		if time.Until(conn.throttledUntil) <= 0 {
			c.idle[address] = slices.Delete(c.idle[address], i, i+1)
			return conn
		}
	}
	return nil
}

func (c *Client) putIdle(address string, conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		conn.close()
		return
	}
	c.idle[address] = append(c.idle[address], conn)
}
