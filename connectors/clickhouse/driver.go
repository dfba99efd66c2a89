package clickhouse

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// mostInserts bounds the inserts under way through one address. The memory budget binds earlier.
const mostInserts = 256

type paramsKey struct{}

// insertFormat sends an insert through clickhouse-go. The driver reads a statement with patterns
// that break on quotes and brackets in names, so it gets a stand-in, and RoundTrip sets params.
func (e *endpoint) insertFormat(ctx context.Context, format string, params url.Values, body *upload) error {
	conn, err := e.openDriver()
	if err != nil {
		return err
	}
	err = conn.InsertFormat(context.WithValue(ctx, paramsKey{}, params), format, "INSERT INTO target", body)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err // Without the stand-in's URL.
	}
	return err
}

// RoundTrip carries the driver's requests: inserts, and a greeting on each of its connections.
// The driver never has the login, so that it cannot put it in a URL or an error.
func (e *endpoint) RoundTrip(from *http.Request) (*http.Response, error) {
	params := from.URL.Query()
	isInsert := params.Has("query")
	if isInsert {
		params, _ = from.Context().Value(paramsKey{}).(url.Values)
	}
	req, err := e.request(from.Context(), params, from.Body)
	if err != nil {
		return nil, err
	}
	if !isInsert {
		req.ContentLength, req.GetBody, req.Header["Idempotency-Key"] = from.ContentLength, from.GetBody, nil
	}
	reply, err := e.send(req)
	if err != nil {
		return nil, err
	}
	// An insert has no result. Text after a 200 is an error that came after the headers.
	if isInsert && len(reply) > 0 {
		if x := readException(reply); x != nil {
			return nil, e.explain(x)
		}
		return nil, e.explain(errBadReply)
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{}, Request: from,
		ContentLength: int64(len(reply)), Body: io.NopCloser(bytes.NewReader(reply)),
	}, nil
}

// openDriver waits for the first insert, because the driver's pool runs a goroutine.
func (e *endpoint) openDriver() (_ driver.Conn, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.driver == nil {
		e.driver, err = clickhouse.Open(&clickhouse.Options{
			Protocol: clickhouse.HTTP, Addr: []string{"clickhouse"}, DialTimeout: queryTimeout,
			MaxOpenConns: mostInserts, MaxIdleConns: e.transport.MaxIdleConnsPerHost,
			TransportFunc: func(*http.Transport) (http.RoundTripper, error) { return e, nil },
		})
	}
	return e.driver, err
}

func (e *endpoint) closeDriver() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.driver != nil {
		_ = e.driver.Close() // It owns no connections, so there is nothing to fail.
		e.driver = nil
	}
}
