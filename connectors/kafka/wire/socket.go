package wire

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"

	"millrace/connectors/memory"
	"millrace/connectors/panics"
)

// The API keys of the requests that a Socket watches for.
const (
	fetchKey            = 1
	apiVersionsKey      = 18
	saslAuthenticateKey = 36
)

// Traffic describes the latest request on a connection, and its response.
type Traffic struct {
	Sent time.Time
	// LoggingIn is set if the request was a step of a SASL login.
	LoggingIn bool
	// Delay is the time from the request to the first byte of its response.
	Delay time.Duration
	// Received counts the bytes of the response.
	Received int64
	// Throttle is the response's throttle time. The code that decodes the response sets it.
	Throttle time.Duration
}

// meteredConn records what sarama does not report: how many bytes came, how soon, and whether the network failed.
type meteredConn struct {
	net.Conn
	Traffic
	err error
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.Received == 0 {
		c.Delay = time.Since(c.Sent)
	}
	c.Received += int64(n)
	c.err = cmp.Or(c.err, err)
	return n, err
}

// Socket is the net.Conn that sarama is given. It moves the records of each Fetch response into a Buffer, and lets
// sarama read the rest. It must have only one request in flight.
type Socket struct {
	*meteredConn
	in *bufio.Reader
	// Meter counts the memory of the next Fetch response. It may be nil.
	Meter *memory.Meter

	// awaitedFetchVersion is the version of the Fetch response that comes next, or 0 if another kind does.
	awaitedFetchVersion int
	// awaitsAPIVersions is set while a response to ApiVersions, version 3, comes next.
	awaitsAPIVersions bool
	// strippedResponse is the part of the latest Fetch response that sarama has yet to read.
	strippedResponse []byte
	// records holds what was taken out of that response.
	records *Buffer
}

// NewSocket wraps an open connection. If that uses TLS, stream must be the decrypted side.
func NewSocket(stream net.Conn) *Socket {
	metered := &meteredConn{Conn: stream}
	return &Socket{meteredConn: metered, in: bufio.NewReader(metered)}
}

// Dial returns the Socket itself. As sarama's proxy dialer, it makes sarama use the connection that is already open.
func (s *Socket) Dial(_, _ string) (net.Conn, error) { return s, nil }

// Err returns the first error of the underlying connection.
func (s *Socket) Err() error { return s.err }

// HungUp reports whether the peer closed the connection before it sent any of the response.
func (s *Socket) HungUp() bool {
	return s.err != nil && s.Received == 0 && !errors.Is(s.err, os.ErrDeadlineExceeded)
}

// TakeRecords returns the records of the latest Fetch response. The caller owns them from then on.
func (s *Socket) TakeRecords() *Buffer {
	records := s.records
	s.records = nil
	return records
}

// Write sends one whole request, and notes which kind of response comes next.
func (s *Socket) Write(request []byte) (int, error) {
	// A request begins with its size, its API key and its version.
	key := binary.BigEndian.Uint16(request[4:])
	version := int(binary.BigEndian.Uint16(request[6:]))
	s.Traffic = Traffic{Sent: time.Now(), LoggingIn: key == saslAuthenticateKey}
	if key == fetchKey {
		s.awaitedFetchVersion = version
	}
	s.awaitsAPIVersions = key == apiVersionsKey && version == 3
	n, err := s.Conn.Write(request)
	s.err = cmp.Or(s.err, err)
	return n, err
}

// Read returns the bytes of responses. A Fetch response comes without its records.
func (s *Socket) Read(p []byte) (int, error) {
	if s.awaitsAPIVersions {
		s.awaitsAPIVersions = false
		if err := s.peekAPIVersions(); err != nil {
			return 0, err
		}
	}
	if s.awaitedFetchVersion > 0 {
		if err := s.readFetchResponse(); err != nil {
			return 0, err
		}
	}
	if len(s.strippedResponse) == 0 {
		return s.in.Read(p)
	}
	n := copy(p, s.strippedResponse)
	s.strippedResponse = s.strippedResponse[n:]
	return n, nil
}

func (s *Socket) readFetchResponse() error {
	version := s.awaitedFetchVersion
	s.awaitedFetchVersion = 0
	// This runs on a goroutine of sarama's, where a panic would end the whole worker.
	return panics.Guard(func() (err error) {
		s.strippedResponse, s.records, err = splitFetchResponse(s.in, version, s.Meter)
		return err
	})
}

// peekAPIVersions notes the throttle time of an ApiVersions response, which sarama drops. It consumes nothing.
func (s *Socket) peekAPIVersions() error {
	prefix, err := s.in.Peek(4)
	if err != nil {
		return err
	}
	size := 4 + int(int32At(prefix, 0))
	if size <= 4 || size > s.in.Size() {
		// A server that does not speak Kafka can appear to send any size. sarama reports that.
		return nil
	}
	response, err := s.in.Peek(size)
	if err != nil {
		return err
	}
	s.Throttle = apiVersionsThrottle(response)
	return nil
}

// apiVersionsThrottle returns the throttle time in a response to ApiVersions, version 3, or 0 if it finds none.
func apiVersionsThrottle(response []byte) time.Duration {
	// The size, the correlation id and the error code come before the list of APIs.
	// Each API has three 16-bit numbers and an empty list of tags.
	const errorCodeAt, apisAt, apiBytes = 8, 10, 7
	if len(response) <= apisAt || binary.BigEndian.Uint16(response[errorCodeAt:]) != 0 {
		return 0
	}
	apisPlusOne, width := binary.Uvarint(response[apisAt:])
	if apisPlusOne == 0 || apisPlusOne > uint64(len(response)) {
		return 0
	}
	at := apisAt + width
	for range apisPlusOne - 1 {
		at += apiBytes
		if at > len(response) || response[at-1] != 0 {
			return 0
		}
	}
	if at+4 > len(response) {
		return 0
	}
	return time.Duration(int32At(response, at)) * time.Millisecond
}
