package chtest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

// Window is the clause at the end of a CREATE TABLE that makes a plain MergeTree deduplicate inserts.
const Window = "SETTINGS non_replicated_deduplication_window = 10000"

// Client runs SQL over HTTP. It shares no code with the product, so it can check the product.
type Client struct {
	URL      string
	Database string     // optional
	Settings url.Values // optional
}

// Query runs one statement, and returns the reply without its last newline. Unless the statement names a format, the
// reply is tab-separated text without escapes.
func (c Client) Query(ctx context.Context, sql string) (string, error) {
	params := url.Values{"default_format": {"TabSeparatedRaw"}, "wait_end_of_query": {"1"}, "async_insert": {"0"}}
	maps.Copy(params, c.Settings)
	if c.Database != "" {
		params.Set("database", c.Database)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"?"+params.Encode(), strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	response, err := testbed.HTTP.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%.300s: %s", sql, reply)
	}
	return strings.TrimSuffix(string(reply), "\n"), err
}

// Run runs statements in order, up to the first that fails.
func (c Client) Run(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := c.Query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// Count runs a query that gives one integer.
func (c Client) Count(ctx context.Context, sql string) (int64, error) {
	reply, err := c.Query(ctx, sql)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply, 10, 64)
}

// DB is a test's own database, and the default one of its queries. Its methods end the test on an
// error; use Query where one is expected, in a subtest or on another goroutine.
type DB struct {
	Client
	Name string
	t    testing.TB
}

func createDB(t testing.TB, serverURL, name string) *DB {
	t.Helper()
	db := &DB{Client: Client{URL: serverURL}, Name: name, t: t}
	db.Exec("CREATE DATABASE " + name)
	db.Database = name
	return db
}

func (db *DB) drop() { db.Exec("DROP DATABASE IF EXISTS " + db.Name + " SYNC") }

// Exec runs statements in order.
func (db *DB) Exec(statements ...string) {
	db.t.Helper()
	testbed.Must(db.t, db.Run(context.Background(), statements...))
}

// Text returns a query's reply as Query does.
func (db *DB) Text(sql string) string {
	db.t.Helper()
	reply, err := db.Query(context.Background(), sql)
	testbed.Must(db.t, err)
	return reply
}

// Lines returns a query's rows, with tabs between the values.
func (db *DB) Lines(sql string) []string {
	db.t.Helper()
	if reply := db.Text(sql); reply != "" {
		return strings.Split(reply, "\n")
	}
	return nil
}

// Int returns a query's one integer.
func (db *DB) Int(sql string) int {
	db.t.Helper()
	n, err := db.Count(context.Background(), sql)
	testbed.Must(db.t, err)
	return int(n)
}
