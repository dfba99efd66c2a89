package clickhouse

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

const (
	queryTimeout = 15 * time.Second
	maxReply     = 64 << 20
)

// endpoint is one address. A load balancer may hide several servers behind it.
type endpoint struct {
	address   string
	opts      *Options
	transport *http.Transport
	// compress is set for addresses across a network. On loopback LZ4 only costs both sides CPU.
	compress bool
	*acquaintance

	mu     sync.Mutex
	driver driver.Conn
}

func newEndpoint(address string, opts *Options, transport *http.Transport) *endpoint {
	e := &endpoint{address: address, opts: opts, transport: transport, acquaintance: opts.Servers.at(address, opts)}
	if u, err := url.Parse(address); err == nil {
		e.compress = u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
	}
	return e
}

func (e *endpoint) request(ctx context.Context, params url.Values, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address, body)
	if err != nil {
		return nil, errNoAddress // The error would quote the address.
	}
	req.URL.RawQuery = params.Encode()
	req.Header.Set("User-Agent", "millrace")
	if e.opts.CertificateLogin {
		req.Header.Set("X-ClickHouse-User", e.opts.User)
		req.Header.Set("X-ClickHouse-SSL-Certificate-Auth", "on")
	} else if e.opts.User != "" {
		req.SetBasicAuth(e.opts.User, e.opts.Password)
	}
	return req, nil
}

// send returns the body of ClickHouse's reply. It goes to the transport itself, because an
// http.Client would follow redirects, and repeat the login or the block at another address.
func (e *endpoint) send(req *http.Request) ([]byte, error) {
	res, err := e.transport.RoundTrip(req)
	if err != nil {
		return nil, e.explain(err)
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxReply))
	if refusal := readRefusal(res, body); refusal != nil {
		err = refusal
	}
	if err != nil {
		return nil, e.explain(err)
	}
	return body, nil
}

// exec runs a statement and returns its result in RowBinary.
func (e *endpoint) exec(ctx context.Context, sql string) ([]byte, error) {
	return e.run(ctx, sql, url.Values{})
}

func (e *endpoint) run(ctx context.Context, sql string, params url.Values) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	req, err := e.request(ctx, forResult(params), strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	// Lets net/http repeat the request if the idle connection was dead. All our statements but
	// inserts can be repeated, and a nil value sends no header.
	req.Header["Idempotency-Key"] = nil
	return e.send(req)
}

// query runs a SELECT of one Array(String) column.
func (e *endpoint) query(ctx context.Context, sql string) ([][]string, error) {
	return e.queryWith(ctx, url.Values{}, sql)
}

func (e *endpoint) queryWith(ctx context.Context, params url.Values, sql string) ([][]string, error) {
	// A profile must not make a look stale or partial. Logs and threads would cost more than it does.
	maps.Copy(params, url.Values{"use_query_cache": {"0"}, "skip_unavailable_shards": {"0"}, "log_queries": {"0"}, "max_threads": {"1"}})
	reply, err := e.run(ctx, sql, params)
	if err != nil {
		return nil, err
	}
	return decodeRows(reply)
}

// forResult asks for a reply that is either the whole result or an error, never some of each.
func forResult(params url.Values) url.Values {
	params.Set("default_format", "RowBinary")
	params.Set("wait_end_of_query", "1")
	return params
}

// decodeRows reads RowBinary, which unlike JSON keeps every byte of a name or a literal.
func decodeRows(reply []byte) ([][]string, error) {
	var rows [][]string
	for in := bytes.NewBuffer(reply); in.Len() > 0; {
		count, err := readLength(in)
		if err != nil {
			return nil, err
		}
		row := make([]string, count)
		for i := range row {
			size, err := readLength(in)
			if err != nil {
				return nil, err
			}
			row[i] = string(in.Next(size))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func readLength(in *bytes.Buffer) (int, error) {
	n, err := binary.ReadUvarint(in)
	if err != nil || n > uint64(in.Len()) {
		return 0, fmt.Errorf("%w: it is cut short", errBadReply)
	}
	return int(n), nil
}

var errBadReply = errors.New("cannot read ClickHouse's reply")
