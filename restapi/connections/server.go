package connections

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"
)

// The limits of one request. A handler may set other deadlines with an http.ResponseController.
const (
	HeaderTimeout = 10 * time.Second
	BodyTimeout   = 15 * time.Second
	// ReplyTimeout bounds each write, so a reply may stream for as long as it is read.
	ReplyTimeout = 30 * time.Second
	IdleTimeout  = 2 * time.Minute
	// MaxHeaderBytes includes the URL.
	MaxHeaderBytes = 64 << 10
	// freeBytes of a body or a reply are part of connectionBytes.
	freeBytes = 4 << 10
)

type connKey struct{}

// Server returns a server for the limiter's listener.
func (l *Limiter) Server(handler http.Handler) *http.Server {
	return &http.Server{
		ReadHeaderTimeout: HeaderTimeout, IdleTimeout: IdleTimeout, MaxHeaderBytes: MaxHeaderBytes,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, unwrapConn(c))
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				unwrapConn(c).awaitRequest()
			}
		},
		// net/http's own answer to OPTIONS * would read a body without a deadline.
		DisableGeneralOptionsHandler: true,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := connOf(r.Context())
			c.startRequest(r.Body != http.NoBody)
			if r.Body != http.NoBody {
				// This also bounds net/http's reading of what the handler leaves. It is lifted at the body's end.
				_ = c.SetReadDeadline(time.Now().Add(BodyTimeout))
				// The request is copied, because net/http checks the type of the original's Body later on.
				r = r.WithContext(r.Context())
				r.Body = body{r.Body, c}
			}
			handler.ServeHTTP(reply{w, c}, r)
		}),
	}
}

// unwrapConn returns the counted connection, which may lie under TLS.
func unwrapConn(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	counted, _ := c.(*conn)
	return counted
}

func connOf(ctx context.Context) *conn {
	c, _ := ctx.Value(connKey{}).(*conn)
	return c
}

// Busy reports whether a request should be refused with ErrFull, unless it is urgent and short.
func Busy(r *http.Request) bool {
	c := connOf(r.Context())
	return c != nil && c.limiter.busy()
}

// MayBeSlow marks an upload or a download whose memory is counted elsewhere. It is not closed for
// room, unless such requests hold more than a quarter of the limit.
func MayBeSlow(r *http.Request) {
	if c := connOf(r.Context()); c != nil {
		c.locked(func() { c.mayBeSlow = true })
	}
}

// growthFactor is the memory that a byte of a body takes while the buffer for it grows.
const growthFactor = 3

// ReadBody reads a body, or returns ErrFull. Until the request ends, each byte counts growthFactor
// times for reading it, and decodeFactor times for what the handler decodes from it.
func ReadBody(r *http.Request, from io.Reader, decodeFactor int) ([]byte, error) {
	c := connOf(r.Context())
	if c == nil {
		return io.ReadAll(from)
	}
	data, err := io.ReadAll(&countedReader{from: from, conn: c})
	if err == nil && len(data) > freeBytes {
		err = c.limiter.charge(c, int64(decodeFactor*len(data)))
	}
	return data, err
}

type countedReader struct {
	from io.Reader
	conn *conn
	read int
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.read += n
	if r.read > freeBytes {
		if err := r.conn.limiter.charge(r.conn, growthFactor*int64(n)); err != nil {
			return n, err
		}
	}
	return n, err
}

// body tells the connection when a request has been read to its end.
type body struct {
	io.ReadCloser
	conn *conn
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.conn.endBody()
	}
	return n, err
}

// reply counts what is being written, which a caller that does not read keeps in memory.
type reply struct {
	http.ResponseWriter
	conn *conn
}

func (r reply) Write(p []byte) (int, error) {
	if len(p) > freeBytes {
		// The bytes count twice, because the handler still holds the value that it encoded.
		cost := 2 * int64(len(p))
		if err := r.conn.limiter.charge(r.conn, cost); err != nil {
			_ = r.conn.Close()
			return 0, err
		}
		defer r.conn.locked(func() { r.conn.setCost(r.conn.cost - cost) })
	}
	return r.ResponseWriter.Write(p)
}

func (r reply) Flush() { _ = http.NewResponseController(r.ResponseWriter).Flush() }

func (r reply) Unwrap() http.ResponseWriter { return r.ResponseWriter }
