package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"os"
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
	opened := &conn{broker: sarama.NewBroker(address), tcp: stream, socket: &socket{Conn: stream}}
	if secure, ok := stream.(*tls.Conn); ok {
		opened.tcp = secure.NetConn()
	}

	config := sarama.NewConfig()
	config.Version, config.ClientID = protocol, "millrace"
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

// traffic is what a socket saw of one call.
type traffic struct {
	sent      time.Time
	loggingIn bool
	// delay is the time from the request to the first byte of its response.
	delay    time.Duration
	received int64
	// head collects the start of the latest response, up to its capacity.
	head []byte
}

// socket notes what sarama does not tell: how many bytes came, how soon, and whether an error was
// the network's. sarama orders its reads and writes with the call that they serve.
type socket struct {
	net.Conn
	traffic
	err error
}

// Dial hands sarama the connection that is already open.
func (s *socket) Dial(_, _ string) (net.Conn, error) { return s, nil }

func (s *socket) Write(p []byte) (int, error) {
	// sarama writes a request in one piece: its size, and then its API key.
	const saslAuthenticate = 36
	s.traffic = traffic{sent: time.Now(), loggingIn: binary.BigEndian.Uint16(p[4:]) == saslAuthenticate, head: s.head[:0]}
	n, err := s.Conn.Write(p)
	s.err = cmp.Or(s.err, err)
	return n, err
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if s.received == 0 {
		s.delay = time.Since(s.sent)
	}
	s.received += int64(n)
	s.head = append(s.head, p[:min(n, cap(s.head)-len(s.head))]...)
	s.err = cmp.Or(s.err, err)
	return n, err
}

// hungUp reports whether the peer closed the connection without a word of an answer.
func (s *socket) hungUp() bool {
	return s.err != nil && s.received == 0 && !errors.Is(s.err, os.ErrDeadlineExceeded)
}
