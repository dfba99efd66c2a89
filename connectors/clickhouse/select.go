package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/fault"
)

// Query is a read-only run of a Statement.
type Query struct {
	Statement Statement
	// Values holds one for each parameter.
	Values map[string]Value
	// Format is one of ClickHouse's output formats.
	Format string
	// User, if set, replaces the client's whole login.
	User, Password string
	MaxTime        time.Duration
	MaxRows        int
}

// QueryError is the server's refusal of a query. Its text may quote the SQL and stored values.
type QueryError struct {
	// Name is the server's name for the error, which quotes nothing.
	Name string
	// Parameter is set if the server could not read that parameter's value.
	Parameter string
	cause     *exception
}

func (e *QueryError) Error() string {
	switch {
	case e.cause.is(codeReadOnly) && strings.Contains(e.cause.text, "Cannot modify"):
		return e.cause.Error() + "; each query sets its own limits, so give the user readonly = 2, or only the SELECT grant"
	case e.cause.is(codeSyntax):
		return e.cause.Error() + "; give one SELECT, without FORMAT"
	}
	return e.cause.Error()
}

// TimedOut reports whether the query ran past MaxTime: TIMEOUT_EXCEEDED, TOO_SLOW.
func (e *QueryError) TimedOut() bool { return e.cause.is(159, 160) }

// TooLarge reports whether the result is past a limit: TOO_MANY_ROWS_OR_BYTES.
func (e *QueryError) TooLarge() bool { return e.cause.is(396) }

// Busy reports whether the server has too many queries.
func (e *QueryError) Busy() bool { return e.cause.is(codeTooManyQueries) }

// Certain reports whether the query would fail whatever its values. The numbers are
// UNKNOWN_FUNCTION, UNKNOWN_IDENTIFIER, NOT_AN_AGGREGATE and UNKNOWN_QUERY_PARAMETER.
func (e *QueryError) Certain() bool {
	return e.cause.isEarly() || e.cause.is(codeSyntax, 46, 47, 215, 456)
}

const (
	codeSyntax   = 62
	codeReadOnly = 164
	// replyGrace lets the server be the first to say that time is up.
	replyGrace = 2 * time.Second
	// maxResultBytes bounds what the server gathers, in its own measure, before it replies.
	maxResultBytes = 256 << 20
)

var badParameter = regexp.MustCompile(`(?s)^.* for query parameter '(\w+)'`)

// Select hands the result to read, which must take all of it. The result is whole only if Select
// returns nil. After a broken connection read may be called again, with another server's.
func (c *Client) Select(ctx context.Context, q Query, read func(io.Reader) error) error {
	return c.ask(ctx, q, q.Statement.sql, read)
}

// Explain has the server plan a query. As a subquery it can be nothing but one SELECT.
func (c *Client) Explain(ctx context.Context, q Query) error {
	return c.ask(ctx, q, "EXPLAIN SELECT * FROM (\n"+q.Statement.sql+"\n)", func(plan io.Reader) error {
		_, err := io.Copy(io.Discard, plan)
		return err
	})
}

func (c *Client) ask(ctx context.Context, q Query, sql string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, q.MaxTime+replyGrace)
	defer cancel()
	opts := &c.opts
	if q.User != "" {
		opts = &Options{User: q.User, Password: q.Password}
	}
	return c.failover(ctx, func(shared *endpoint) error {
		e, params := &endpoint{address: shared.address, opts: opts, transport: c.transport}, q.params(c.opts.Database)
		err := e.stream(ctx, sql, params, read)
		// A user with readonly = 2 is read-only already, and may change every setting but that one.
		if hasCode(err, codeReadOnly) && e.isReadOnly(ctx) {
			params.Del("readonly")
			err = e.stream(ctx, sql, params, read)
		}
		if x, ok := errors.AsType[*exception](err); ok {
			// As a setup fault it is not tried on the next replica, where it would cost as much again.
			return fault.Setupf("%w", &QueryError{Name: e.errorName(ctx, x.code), Parameter: submatch(badParameter, x.text), cause: x})
		}
		return err
	})
}

// errorName asks for the name of a code, since one that is cut from an error's text could be part of a stored value.
func (e *endpoint) errorName(ctx context.Context, code int) string {
	reply, err := e.exec(ctx, fmt.Sprintf("SELECT errorCodeToName(toInt32(%d)) FORMAT RawBLOB", code))
	if err != nil || len(reply) == 0 {
		return fmt.Sprint("code ", code)
	}
	return string(reply)
}

func submatch(pattern *regexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

func (q Query) params(database string) url.Values {
	params := url.Values{
		"database": {database}, "default_format": {q.Format}, "readonly": {"1"},
		"max_execution_time": {fmt.Sprint(q.MaxTime.Seconds())}, "cancel_http_readonly_queries_on_client_close": {"1"},
		"max_result_rows": {strconv.Itoa(q.MaxRows)}, "max_result_bytes": {strconv.Itoa(maxResultBytes)},
		"output_format_json_quote_64bit_integers": {"0"},
		// The status comes after the last row, and an error as plain text.
		"wait_end_of_query": {"1"}, "http_write_exception_in_output_format": {"0"},
	}
	for name, value := range q.Values {
		params.Set("param_"+name, value.escaped)
	}
	return wholeOrNothing(params)
}

// wholeOrNothing lets no profile turn a limit or a shard that is down into a shorter result.
func wholeOrNothing(params url.Values) url.Values {
	params.Set("skip_unavailable_shards", "0")
	params.Set("read_overflow_mode_leaf", "throw")
	params.Set("timeout_overflow_mode_leaf", "throw")
	for _, step := range []string{"read", "group_by", "sort", "result", "timeout", "set", "join", "transfer", "distinct"} {
		params.Set(step+"_overflow_mode", "throw")
	}
	return params
}

// isReadOnly reports whether the server says that the user's own profile forbids writes.
func (e *endpoint) isReadOnly(ctx context.Context) bool {
	reply, err := e.exec(ctx, "SELECT getSetting('readonly') = 2")
	return err == nil && string(reply) == "\x01"
}

func (e *endpoint) stream(ctx context.Context, sql string, params url.Values, read func(io.Reader) error) error {
	req, err := e.request(ctx, params, strings.NewReader(sql))
	if err != nil {
		return err
	}
	req.Header["Idempotency-Key"] = nil // as in run
	res, err := e.transport.RoundTrip(req)
	if err != nil {
		return e.explain(err)
	}
	defer func() { _ = res.Body.Close() }()
	if readRefusal(res, nil) != nil {
		body, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20))
		return e.explain(readRefusal(res, body))
	}
	if res.ContentLength < 0 && len(res.TransferEncoding) == 0 && res.ProtoMajor == 1 {
		return fault.Setupf("a proxy at %s does not mark the end of its replies, so a part would pass for the whole; let it speak HTTP/1.1", e.address)
	}
	return read(res.Body)
}
