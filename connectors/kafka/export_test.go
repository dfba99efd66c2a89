package kafka

import (
	"io"
	"net"
	"sync/atomic"
)

// OpenForTest lets the tests in package kafka_test, which also import fetch and produce, open a client.
var OpenForTest = openWith

// LoseNextReply makes each idle connection drop its next response and fail. onLoss is called when that happens.
func LoseNextReply(c *Client, onLoss func()) {
	for _, conns := range c.idle {
		for _, conn := range conns {
			conn.socket.Conn = &lossyConn{Conn: conn.socket.Conn, onLoss: onLoss}
		}
	}
}

// lossyConn waits for a response, and then reports that the peer has closed the connection.
type lossyConn struct {
	net.Conn
	onLoss func()
	lost   atomic.Bool
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if _, err := c.Conn.Read(p); err == nil && !c.lost.Swap(true) {
		c.onLoss()
	}
	return 0, io.EOF
}
