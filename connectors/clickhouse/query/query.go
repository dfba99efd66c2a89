// Package query runs the SELECT of a pipe: read-only, within limits, and with parameters that have been checked.
package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
)

const (
	// replyGrace is added to the client's timeout, so that the server is the first to report that time is up.
	replyGrace = 2 * time.Second
	// maxResultBytes bounds the result that the server buffers before it replies, as the server measures it.
	maxResultBytes = 256 << 20
)

// Query is a read-only run of a Statement.
type Query struct {
	Statement Statement
	// Values holds one value for each parameter.
	Values map[string]Value
	// Format is one of ClickHouse's output formats.
	Format string
	// User, if set, replaces the client's whole login.
	User, Password string
	MaxTime        time.Duration
	MaxRows        int
}

// Runner runs queries through a client.
type Runner struct {
	Client *transport.Client
	// Database is the one in which a query's unqualified table names are looked up.
	Database string
}

// Select passes the result to read, which must consume all of it. The result is complete only if Select returns nil.
// After a broken connection, read may be called again with the result from another server.
func (r Runner) Select(ctx context.Context, q Query, read func(io.Reader) error) error {
	return r.run(ctx, q, q.Statement.sql, read)
}

// Explain has the server plan a query. It is planned as a subquery, which can be nothing but one SELECT.
func (r Runner) Explain(ctx context.Context, q Query) error {
	return r.run(ctx, q, "EXPLAIN SELECT * FROM (\n"+q.Statement.sql+"\n)", func(plan io.Reader) error {
		_, err := io.Copy(io.Discard, plan)
		return err
	})
}

func (r Runner) run(ctx context.Context, q Query, sql string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, q.MaxTime+replyGrace)
	defer cancel()
	parameters := map[string]string{}
	for name, value := range q.Values {
		parameters[name] = value.escaped
	}
	return r.Client.Failover(ctx, func(e *transport.Endpoint) error {
		if q.User != "" {
			e = e.WithLogin(transport.Login{User: q.User, Password: q.Password})
		}
		request := transport.FormatQuery{SQL: sql, Format: q.Format, Settings: r.settingsFor(q), Parameters: parameters}
		err := e.Stream(ctx, request, read)
		// A user with readonly = 2 is read-only already, and may change every setting except that one.
		if transport.HasCode(err, transport.CodeReadOnly) && hasReadOnlyProfile(ctx, e) {
			request.Settings.Del("readonly")
			err = e.Stream(ctx, request, read)
		}
		if x, ok := errors.AsType[*transport.Exception](err); ok {
			// A setup fault is not tried on the next replica, where the query would cost as much again.
			return fault.Setupf("%w", newError(ctx, e, x))
		}
		return err
	})
}

func (r Runner) settingsFor(q Query) url.Values {
	params := url.Values{
		"database":           {r.Database},
		"readonly":           {"1"},
		"max_execution_time": {fmt.Sprint(q.MaxTime.Seconds())},
		"max_result_rows":    {strconv.Itoa(q.MaxRows)},
		"max_result_bytes":   {strconv.Itoa(maxResultBytes)},

		"cancel_http_readonly_queries_on_client_close": {"1"},
		"output_format_json_quote_64bit_integers":      {"0"},
	}
	transport.ForbidPartialResults(params)
	return params
}

// hasReadOnlyProfile reports whether the server confirms that the user's own profile forbids writes.
func hasReadOnlyProfile(ctx context.Context, e *transport.Endpoint) bool {
	readOnly, err := e.QueryValue(ctx, "SELECT getSetting('readonly') = 2", nil)
	return err == nil && readOnly == "1"
}
