package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	chproto "github.com/ClickHouse/ch-go/proto"
	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"millrace/connectors/fault"
)

// lazyDriver is clickhouse-go's connection pool for one address. The pool runs a goroutine, so it is opened by the
// first call, and closed once the client is closed and no call uses it.
//
// The pool's connections hold no sockets. All their requests go through roundTripper to the client's http.Transport.
type lazyDriver struct {
	address string

	mu     sync.Mutex
	conn   chgo.Conn
	users  int
	closed bool
}

// acquire returns the pool. If it succeeds, the caller must call release.
func (d *lazyDriver) acquire() (chgo.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn == nil {
		conn, err := openDriver(d.address)
		if err != nil {
			return nil, err
		}
		d.conn = conn
	}
	d.users++
	return d.conn, nil
}

func (d *lazyDriver) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users--
	d.closeIfUnused()
}

func (d *lazyDriver) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.closeIfUnused()
}

func (d *lazyDriver) closeIfUnused() {
	if d.closed && d.users == 0 && d.conn != nil {
		_ = d.conn.Close() // It owns no sockets, so it cannot fail.
		d.conn = nil
	}
}

// openDriver does not give the driver the login, so the driver cannot put it in a URL or an error.
func openDriver(address string) (chgo.Conn, error) {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, ErrNoAddress // The parser's error would quote the address.
	}
	opts := &chgo.Options{
		Protocol:     chgo.HTTP,
		Addr:         []string{u.Host},
		HttpUrlPath:  u.Path,
		MaxIdleConns: maxIdleConnections,
		// The driver's default limit would make a fence's query wait behind slow pipes and audits.
		MaxOpenConns:  math.MaxInt32,
		TransportFunc: func(*http.Transport) (http.RoundTripper, error) { return roundTripper{}, nil },
		DialStrategy: func(ctx context.Context, _ int, opts *chgo.Options, dial chgo.Dial) (chgo.DialResult, error) {
			return dial(context.WithValue(ctx, greetingKey{}, true), u.Host, opts)
		},
	}
	if u.Scheme == "https" {
		opts.TLS = &tls.Config{} // This only selects the scheme. The client's http.Transport has the real config.
	}
	return chgo.Open(opts)
}

// greetingKey marks the context of the request with which the driver opens a connection.
type greetingKey struct{}

// nativeRevision is the revision of the Native format in which results are requested and decoded. Revision 0 is the
// server's default, so results can be decoded even if a proxy drops the parameter that asks for it.
const nativeRevision uint32 = 0

// greetingReply encodes the reply to "SELECT displayName(), version(), revision(), timezone()". Only the revision
// matters. The driver uses the version and the zone to decode JSON and times, and all results here are strings.
var greetingReply = sync.OnceValues(func() ([]byte, error) {
	block := proto.NewBlock()
	var encoded chproto.Buffer
	err := errors.Join(
		block.AddColumn("name", "String"),
		block.AddColumn("version", "String"),
		block.AddColumn("revision", "UInt32"),
		block.AddColumn("timezone", "String"),
		block.Append("", "0.0.0", nativeRevision, "UTC"),
		block.Encode(&encoded, chgo.ClientTCPProtocolVersion),
	)
	return encoded.Buf, err
})

// endsInsideBlock reports whether a Native reply was cut off, which HTTP does not show behind some proxies. The
// driver would drop the last block without an error.
func endsInsideBlock(reply []byte) bool {
	reader := chproto.NewReader(bytes.NewReader(reply))
	for {
		block := proto.NewBlock()
		if err := block.Decode(reader, uint64(nativeRevision)); err != nil {
			// The driver itself reports any other error.
			return errors.Is(err, io.EOF) && block.Columns != nil
		}
	}
}

// withDriver calls use with the driver, and with a context that carries the settings and r to it.
func (e *Endpoint) withDriver(
	ctx context.Context, r request, params url.Values, use func(context.Context, chgo.Conn) error,
) error {
	conn, err := e.driver.acquire()
	if err != nil {
		return err
	}
	defer e.driver.release()

	values := make(chgo.Settings, len(params)+1)
	for name := range params {
		values[name] = params.Get(name)
	}
	values["client_protocol_version"] = nativeRevision
	r.endpoint = e
	ctx = context.WithValue(hiddenDeadline{ctx}, requestKey{}, r)
	return use(chgo.Context(ctx, chgo.WithSettings(values)), conn)
}

// hiddenDeadline is a context that ends at its deadline, but does not report it. The driver would otherwise
// overwrite max_execution_time with the time that is left.
type hiddenDeadline struct{ context.Context }

func (hiddenDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

// driverError turns an error that the driver returned into one of this package.
func (e *Endpoint) driverError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err // This is roundTripper's error. The wrapper quotes the URL, with all its parameters.
	}
	if ctx.Err() != nil {
		return e.classify(ctx.Err())
	}
	// An error from decoding a reply may quote stored values.
	return e.classify(&fault.Payload{Safe: "clickhouse-go failed", Err: err})
}
