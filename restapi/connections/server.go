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
	HeaderTime = 10 * time.Second
	BodyTime   = 15 * time.Second
	// ReplyTime bounds each write, so a reply may stream for as long as it is read.
	ReplyTime = 30 * time.Second
	IdleTime  = 2 * time.Minute
	// MaxHeaderBytes includes the URL.
	MaxHeaderBytes = 64 << 10
	// freeBytes of a body or a reply are part of connectionBytes.
	freeBytes = 4 << 10
)

type connKey struct{}

// Server returns a server for the limiter's listener.
func (l *Limiter) Server(handler http.Handler) *http.Server {
	return &http.Server{
		ReadHeaderTimeout: HeaderTime, IdleTimeout: IdleTime, MaxHeaderBytes: MaxHeaderBytes,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, own(c))
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				own(c).awaitRequest()
			}
		},
		// Its own answer to OPTIONS * would read a body without a deadline.
		DisableGeneralOptionsHandler: true,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := connOf(r.Context())
			c.startRequest(r.Body != http.NoBody)
			if r.Body != http.NoBody {
				// This also bounds net/http's reading of what the handler leaves. It is lifted at the body's end.
				_ = c.SetReadDeadline(time.Now().Add(BodyTime))
				// net/http goes by the type of its own request's body.
				r = r.WithContext(r.Context())
				r.Body = body{r.Body, c}
			}
			handler.ServeHTTP(reply{w, c}, r)
		}),
	}
}

func own(c net.Conn) *conn {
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
		c.locked(func() { c.transfer = true })
	}
}

// ReadBody reads a body, or returns ErrFull. Each byte counts until the request ends: three times as it
// arrives, for the buffer's growth, and then as many times more as decoding it can take.
func ReadBody(r *http.Request, from io.Reader, decoded int) ([]byte, error) {
	c := connOf(r.Context())
	if c == nil {
		return io.ReadAll(from)
	}
	data, err := io.ReadAll(&countedReader{from: from, conn: c})
	if err == nil && len(data) > freeBytes {
		err = c.limiter.charge(c, int64(decoded*len(data)))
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
	if r.read += n; r.read > freeBytes {
		if err := r.conn.limiter.charge(r.conn, 3*int64(n)); err != nil {
			return n, err
		}
	}
	return n, err
}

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
		// The handler still has what it made the bytes from.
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
