package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/IBM/sarama"
)

const (
	dialTimeout = 5 * time.Second
	// attemptTimeout is how long one broker has for a question that another could answer.
	attemptTimeout = 10 * time.Second
	// brokerPatience is how long a broker may work on a write. It is below sarama's read timeout.
	brokerPatience = 20 * time.Second
)

// protocol is the first with topic ids. sarama lowers each request to what the broker knows.
var protocol = sarama.V2_8_0_0

// conn is one connection to one broker, used by one goroutine at a time.
type conn struct {
	broker *sarama.Broker
	tcp    net.Conn
	socket *socket
	// ctx is that of the running call. sarama may log in again during any request.
	ctx context.Context
	// mutedUntil is the end of its last throttle.
	mutedUntil time.Time
}

// dial connects and logs in. It does TLS itself, so that the socket sees plain bytes.
func (c *Client) dial(ctx context.Context, address string) (*conn, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var stream net.Conn
	var err error
	if c.options.TLS == nil {
		stream, err = new(net.Dialer).DialContext(dialCtx, "tcp", address)
	} else {
		stream, err = (&tls.Dialer{Config: c.options.TLS}).DialContext(dialCtx, "tcp", address)
	}
	if err != nil {
		return nil, err
	}
	opened := &conn{broker: sarama.NewBroker(address), tcp: stream, socket: newSocket(stream)}
	if secure, ok := stream.(*tls.Conn); ok {
		opened.tcp = secure.NetConn()
	}

	config := sarama.NewConfig()
	config.Version, config.ClientID = protocol, c.options.ClientID
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, opened.socket
	c.configureLogin(config, opened)
	err = opened.run(ctx, func(*conn) error {
		if err := opened.broker.Open(config); err != nil {
			return err
		}
		_, err := opened.broker.Connected()
		if opened.socket.loggingIn && opened.socket.hungUp() {
			// Some brokers refuse a login by hanging up.
			return sarama.ErrSASLAuthenticationFailed
		}
		// sarama goes on after a greeting that timed out.
		return cmp.Or(err, opened.socket.err)
	})
	if err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// run ends call when ctx ends, by closing the connection under it.
func (c *conn) run(ctx context.Context, call func(*conn) error) error {
	c.ctx = ctx
	c.socket.traffic = traffic{}
	stop := context.AfterFunc(ctx, c.close)
	err := call(c)
	if !stop() {
		return ctx.Err()
	}
	return err
}

func (c *conn) close() {
	// The socket goes first: Broker.Close waits for the request in flight.
	_ = c.tcp.Close()
	_ = c.broker.Close()
}
