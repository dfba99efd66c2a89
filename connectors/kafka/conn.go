package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/kafka/wire"
)

const (
	dialTimeout = 5 * time.Second
	// AttemptTimeout is how long one broker has for a request that another broker could also serve.
	AttemptTimeout = 10 * time.Second
	// BrokerTimeout is how long a broker may work on a write. It is below sarama's read timeout.
	BrokerTimeout = 20 * time.Second
)

// ProtocolVersion is the first version of Kafka with topic ids. sarama lowers each request to what the broker supports.
var ProtocolVersion = sarama.V2_8_0_0

// conn is one connection to one broker, used by one goroutine at a time.
type conn struct {
	broker *sarama.Broker
	tcp    net.Conn
	socket *wire.Socket
	// ctx is the context of the running call. A login needs it, and sarama may log in again during any request.
	ctx context.Context
	// throttledUntil is when the broker will read from the connection again.
	throttledUntil time.Time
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
	opened := &conn{broker: sarama.NewBroker(address), tcp: stream, socket: wire.NewSocket(stream)}
	if secure, ok := stream.(*tls.Conn); ok {
		opened.tcp = secure.NetConn()
	}

	config := sarama.NewConfig()
	config.Version = ProtocolVersion
	config.ClientID = c.options.ClientID
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = opened.socket
	c.configureLogin(config, opened)
	err = opened.run(ctx, func(*conn) error {
		if err := opened.broker.Open(config); err != nil {
			return err
		}
		_, err := opened.broker.Connected()
		if opened.socket.LoggingIn && opened.socket.HungUp() {
			// Some brokers refuse a login by hanging up.
			return sarama.ErrSASLAuthenticationFailed
		}
		// sarama ignores a timeout of its ApiVersions request, so the socket is checked too.
		return cmp.Or(err, opened.socket.Err())
	})
	if err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// run makes a call. sarama takes no context, so if ctx ends, run interrupts the call by closing the connection.
func (c *conn) run(ctx context.Context, call func(*conn) error) error {
	c.ctx = ctx
	c.socket.Traffic = wire.Traffic{}
	stop := context.AfterFunc(ctx, c.close)
	err := call(c)
	if !stop() {
		return ctx.Err()
	}
	return err
}

func (c *conn) close() {
	// The TCP connection is closed first, because Broker.Close waits for the request in flight.
	_ = c.tcp.Close()
	_ = c.broker.Close()
}
