package kafka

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

// traffic is what a socket saw of one call.
type traffic struct {
	sent      time.Time
	loggingIn bool
	// delay is the time from the request to the first byte of its response.
	delay    time.Duration
	received int64
	// throttle is the response's throttle time. Whoever decodes the response sets it.
	throttle time.Duration
}

// line notes what sarama does not tell: how many bytes came, how soon, and whether an error was
// the network's. sarama orders its reads and writes with the call that they serve.
type line struct {
	net.Conn
	traffic
	err error
}

func (l *line) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if l.received == 0 {
		l.delay = time.Since(l.sent)
	}
	l.received += int64(n)
	l.err = cmp.Or(l.err, err)
	return n, err
}

// hungUp reports whether the peer closed the connection without a word of an answer.
func (l *line) hungUp() bool {
	return l.err != nil && l.received == 0 && !errors.Is(l.err, os.ErrDeadlineExceeded)
}

// socket is the connection as sarama has it. It keeps the records of a fetch from sarama, which
// would copy and allocate for each of them, and fail all partitions for one corrupt batch.
type socket struct {
	*line
	in *bufio.Reader
	// awaited is the version of the fetch whose response comes next, if one does.
	awaited int
	// greeting is set while the response to ApiVersions 3 comes next.
	greeting bool
	// envelope is what sarama has yet to read of that response, and haul is what was taken out.
	envelope []byte
	haul     *haul
	// meter counts the memory of that response.
	meter *memory.Meter
}

func newSocket(stream net.Conn) *socket {
	l := &line{Conn: stream}
	return &socket{line: l, in: bufio.NewReader(l)}
}

// Dial hands sarama the connection that is already open.
func (s *socket) Dial(_, _ string) (net.Conn, error) { return s, nil }

func (s *socket) Write(p []byte) (int, error) {
	// sarama writes a request in one piece: its size, its API key and its version come first.
	const fetchKey, apiVersionsKey, saslAuthenticateKey = 1, 18, 36
	key := binary.BigEndian.Uint16(p[4:])
	s.traffic = traffic{sent: time.Now(), loggingIn: key == saslAuthenticateKey}
	version := int(binary.BigEndian.Uint16(p[6:]))
	if key == fetchKey {
		s.awaited = version
	}
	s.greeting = key == apiVersionsKey && version == 3
	n, err := s.Conn.Write(p)
	s.err = cmp.Or(s.err, err)
	return n, err
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.greeting {
		s.greeting = false
		if err := s.peekGreeting(); err != nil {
			return 0, err
		}
	}
	if version := s.awaited; version > 0 {
		s.awaited = 0
		// This is sarama's goroutine.
		err = panics.Guard(func() (err error) {
			s.envelope, s.haul, err = sift(s.in, version, s.meter)
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	if len(s.envelope) == 0 {
		return s.in.Read(p)
	}
	n = copy(p, s.envelope)
	s.envelope = s.envelope[n:]
	return n, nil
}

// peekGreeting notes the throttle time of the response to ApiVersions, and leaves it for sarama.
func (s *socket) peekGreeting() error {
	size, err := s.in.Peek(4)
	if err != nil {
		return err
	}
	// A server that does not speak Kafka gives any size.
	if n := 4 + int(int32At(size, 0)); n > 4 && n <= s.in.Size() {
		response, err := s.in.Peek(n)
		if err != nil {
			return err
		}
		s.throttle = greetingThrottle(response)
	}
	return nil
}
