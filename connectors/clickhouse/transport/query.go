package transport

import (
	"context"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
)

const queryTimeout = 15 * time.Second

// Exec runs a statement that is safe to repeat, and discards its result. params holds settings, and may be nil.
func (e *Endpoint) Exec(ctx context.Context, sql string, params url.Values) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	exec := func(ctx context.Context, conn chgo.Conn) error { return e.driverError(ctx, conn.Exec(ctx, sql)) }
	return e.withDriver(ctx, request{repeatable: true}, waitForEnd(params), exec)
}

// QueryValue runs a SELECT of one number or word, and returns it as text. It adds none of Millrace's settings to
// those in params, so it works on any release.
func (e *Endpoint) QueryValue(ctx context.Context, sql string, params url.Values) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var value []byte
	q := FormatQuery{SQL: sql, Format: "TabSeparatedRaw", Settings: params}
	err := e.queryFormat(ctx, anyReply, q, func(result io.Reader) (err error) {
		value, err = io.ReadAll(result)
		return err
	})
	return strings.TrimSpace(string(value)), err
}

// CatalogSettings returns the settings for a query of system tables. They keep the user's profile from making the
// result stale or partial. They also turn off logging and threads, which would cost more than the query.
func CatalogSettings() url.Values {
	return url.Values{
		"use_query_cache": {"0"}, "skip_unavailable_shards": {"0"}, "log_queries": {"0"}, "max_threads": {"1"},
	}
}

// Query runs a SELECT of one Array(String) column, with the CatalogSettings.
func (e *Endpoint) Query(ctx context.Context, sql string) ([][]string, error) {
	return e.QueryWith(ctx, sql, CatalogSettings())
}

// QueryWith is Query with other settings.
func (e *Endpoint) QueryWith(ctx context.Context, sql string, params url.Values) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return e.queryRows(ctx, request{repeatable: true}, sql, params)
}

// QueryUserTable is Query for a user's table. It may take as long as ctx allows, and the user's profile cannot
// shorten its result.
func (e *Endpoint) QueryUserTable(ctx context.Context, sql string) ([][]string, error) {
	params := url.Values{"use_query_cache": {"0"}, "final": {"0"}, "max_query_size": {strconv.Itoa(len(sql) + 1024)}}
	ForbidPartialResults(params)
	return e.queryRows(ctx, request{}, sql, params)
}

// QueryBlock is Query for a SELECT that reads BlockTable. It may take as long as ctx allows. When it returns, the
// block is not read any more.
func (e *Endpoint) QueryBlock(ctx context.Context, sql string, params url.Values, block [][]byte) ([][]string, error) {
	form := newBlockForm(sql, params, block)
	ctx, cancel := context.WithCancel(ctx)
	body := form.upload(ctx, NoFence)
	defer func() {
		cancel()
		_, _ = body.end()
	}()
	return e.queryRows(ctx, request{form: body, formType: form.contentType}, sql, form.params)
}

func (e *Endpoint) queryRows(ctx context.Context, r request, sql string, params url.Values) ([][]string, error) {
	r.reply = nativeReply
	params = waitForEnd(params)
	// A profile could turn this on, and the driver reads only the names of types.
	params.Set("output_format_native_encode_types_in_binary_format", "0")
	var rows [][]string
	err := e.withDriver(ctx, r, params, func(ctx context.Context, conn chgo.Conn) (err error) {
		rows, err = scanRows(ctx, conn, sql)
		return e.driverError(ctx, err)
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func scanRows(ctx context.Context, conn chgo.Conn, sql string) ([][]string, error) {
	result, err := conn.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer func() { _ = result.Close() }()
	var rows [][]string
	for result.Next() {
		var row []string
		if err := result.Scan(&row); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, result.Err()
}

// FormatQuery is a SELECT whose result the server encodes in one of its output formats.
type FormatQuery struct {
	SQL, Format string
	Settings    url.Values
	// Parameters holds the value of each {name:Type} in SQL, escaped as a cell of TabSeparated.
	Parameters map[string]string
}

// Stream passes the result to read while it arrives. It may take as long as ctx allows.
func (e *Endpoint) Stream(ctx context.Context, q FormatQuery, read func(io.Reader) error) error {
	return e.queryFormat(ctx, streamedReply, q, read)
}

func (e *Endpoint) queryFormat(ctx context.Context, reply replyKind, q FormatQuery, read func(io.Reader) error) error {
	// The driver refuses a text that ends in "format" and one more word. Such a query can be valid, as with
	// "CASE ... ELSE format END", so an empty comment leaves the decision to the server.
	sql := q.SQL + "\n/**/"
	r := request{reply: reply, repeatable: true}
	return e.withDriver(ctx, r, waitForEnd(q.Settings), func(ctx context.Context, conn chgo.Conn) error {
		ctx, cancel := context.WithCancel(chgo.Context(ctx, chgo.WithParameters(q.Parameters)))
		defer cancel()
		result, err := conn.QueryFormat(ctx, q.Format, sql)
		if err != nil {
			return e.driverError(ctx, err)
		}
		defer func() {
			cancel() // Otherwise Close would wait for more of a result that read has given up on.
			_ = result.Close()
		}()
		return read(result)
	})
}

// waitForEnd returns settings under which a reply is either the whole result or an error, never some of each.
func waitForEnd(params url.Values) url.Values { return withSetting(params, "wait_end_of_query", "1") }

// withSetting returns a copy of params with one more setting.
func withSetting(params url.Values, name, value string) url.Values {
	extended := url.Values{}
	maps.Copy(extended, params)
	extended.Set(name, value)
	return extended
}

// ForbidPartialResults adds settings that turn an exceeded limit, or a shard that is down, into an error. The user's
// profile could otherwise make them shorten the result.
func ForbidPartialResults(params url.Values) {
	params.Set("skip_unavailable_shards", "0")
	params.Set("read_overflow_mode_leaf", "throw")
	params.Set("timeout_overflow_mode_leaf", "throw")
	steps := []string{"read", "group_by", "sort", "result", "timeout", "set", "join", "transfer", "distinct"}
	for _, step := range steps {
		params.Set(step+"_overflow_mode", "throw")
	}
}

// Int reads a whole number that the server wrote. It returns 0 for any other text.
func Int(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// CheckWidth returns ErrBadReply unless each row has that many values.
func CheckWidth(rows [][]string, values int) error {
	if slices.ContainsFunc(rows, func(row []string) bool { return len(row) != values }) {
		return ErrBadReply
	}
	return nil
}
