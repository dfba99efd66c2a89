package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// A layout is a connector's table, which is called events, and the views behind it.
type layout struct {
	name                             string
	partitioned, replicated, summing bool
	// null makes events a Null table. It needs summing, so that the rows go somewhere.
	null bool
}

// The summing view keeps a bit for each message, so its sums show which messages they hold. Adding a message twice
// carries a bit over, and leaves fewer bits than rows.
const (
	sumsColumns = "(stream String, bucket Int64, rows UInt64, bits UInt64)"
	sumsQuery   = "SELECT stream, intDiv(number, 32) AS bucket, count() AS rows, " +
		"sum(bitShiftLeft(toUInt64(1), toUInt8(number % 32))) AS bits FROM events GROUP BY stream, bucket"
	sumsByBucket = "(SELECT stream, bucket, sum(rows) AS all_rows, sum(bits) AS all_bits FROM sums " +
		"WHERE stream != '" + foreign + "' GROUP BY stream, bucket)"
	rowColumns = "(stream String, number Int64)"
)

// An extraView copies the rows of events. Its value is its name.
type extraView string

const (
	viewWithTable      extraView = "copying"
	viewWithInnerTable extraView = "keeping"
)

// counts holds a number of messages for each stream.
type counts = map[string]int

// tables are a layout's tables, in a database of their own.
type tables struct {
	layout
	t        *testing.T
	database string
	window   int
	// replicas has one entry, unless the layout is replicated.
	replicas []chtest.Client
	// extraViews holds, for each extra view that exists, the first messages that it is sure to have seen.
	extraViews map[extraView]counts
}

func newTables(t *testing.T, l layout, window int, servers ...*chtest.Server) *tables {
	ts := &tables{layout: l, t: t, database: testbed.Unique("test"), window: window, extraViews: map[extraView]counts{}}
	if !l.replicated {
		servers = servers[:1]
	}
	for _, server := range servers {
		testbed.Must(t, server.Run(t.Context(), "CREATE DATABASE "+ts.database))
		ts.replicas = append(ts.replicas, chtest.Client{URL: server.URL, Database: ts.database})
	}
	engine := ts.engine("MergeTree", "ORDER BY (stream, number)")
	switch {
	case l.null:
		engine = "ENGINE Null"
	case l.partitioned:
		engine = ts.engine("MergeTree", "PARTITION BY number % 3 ORDER BY (stream, number)")
	}
	ts.exec("CREATE TABLE events " + rowColumns + " " + engine)
	if l.summing {
		ts.exec("CREATE TABLE sums "+sumsColumns+" "+ts.engine("SummingMergeTree", "ORDER BY (stream, bucket)"),
			ts.createView("summing")+" TO sums AS "+sumsQuery)
	}
	return ts
}

// engine returns the ENGINE clause of a new table. Merged parts are removed early, or they would slow every restart.
func (ts *tables) engine(family, keys string) string {
	const settings = "SETTINGS enable_block_number_column = 1, old_parts_lifetime = 5"
	if !ts.replicated {
		return fmt.Sprintf("ENGINE %s %s %s, non_replicated_deduplication_window = %d", family, keys, settings, ts.window)
	}
	return fmt.Sprintf("ENGINE Replicated%s('/millrace/%s', '{replica}') %s %s, replicated_deduplication_window = %d, "+
		"cleanup_delay_period = 5, max_cleanup_delay_period = 5", family, testbed.Unique("table"), keys, settings, ts.window)
}

// createView begins a statement that gives a view the same UUID on every replica, as ON CLUSTER does.
func (ts *tables) createView(name string) string {
	id, err := ts.replicas[0].Query(ts.t.Context(), "SELECT generateUUIDv4()")
	testbed.Must(ts.t, err)
	return fmt.Sprintf("CREATE MATERIALIZED VIEW %s UUID '%s'", name, id)
}

// exec runs each statement on every replica.
func (ts *tables) exec(statements ...string) {
	ts.t.Helper()
	for _, statement := range statements {
		for _, replica := range ts.replicas {
			testbed.Must(ts.t, replica.Run(ts.t.Context(), statement))
		}
	}
}

// addView creates an extra view. produced says how many messages there have been so far.
func (ts *tables) addView(view extraView, produced func() counts) {
	target := ts.engine("MergeTree", "ORDER BY (stream, number)")
	if view == viewWithTable {
		ts.exec("CREATE TABLE copies " + rowColumns + " " + target)
		target = "TO copies"
	}
	ts.exec(ts.createView(string(view)) + " " + target + " AS SELECT stream, number FROM events")
	ts.extraViews[view] = produced()
}

func (ts *tables) dropView(view extraView) {
	ts.exec("DROP VIEW " + string(view) + " SYNC")
	if view == viewWithTable {
		ts.exec("DROP TABLE copies SYNC")
	}
	delete(ts.extraViews, view)
}

// sync waits until every replica has the parts of the other.
func (ts *tables) sync(ctx context.Context) error {
	for _, replica := range ts.replicas {
		// SYSTEM SYNC REPLICA now and then waits a minute, so give up early and let the caller try again.
		replica.Settings = url.Values{"receive_timeout": {"2"}}
		names, err := replica.Query(ctx, "SELECT table FROM system.replicas WHERE database = currentDatabase()")
		if err != nil {
			return err
		}
		for _, name := range strings.Fields(names) {
			if err := replica.Run(ctx, fmt.Sprintf("SYSTEM SYNC REPLICA %s.`%s` LIGHTWEIGHT", ts.database, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// check says what is wrong with any table on any replica. Each must have the committed messages, and no message twice.
func (ts *tables) check(committed counts, produced func() counts) error {
	ctx := ts.t.Context()
	if err := testbed.Poll(ctx, ts.sync); err != nil {
		return err
	}
	var problems []error
	for i, replica := range ts.replicas {
		note := func(table string, err error) {
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %s on server %d: %w", ts.name, table, i+1, err))
			}
		}
		checkQuery := func(table, sql string, from counts) {
			rows, err := queryMessages(ctx, replica, sql)
			if err == nil {
				err = checkMessages(rows, from, committed, produced())
			}
			note(table, err)
		}
		checkTable := func(table string, from counts) {
			checkQuery(table, "SELECT stream, number FROM "+table+" WHERE stream != '"+foreign+"'", from)
		}
		if !ts.null {
			checkTable("events", nil)
		}
		for view, from := range ts.extraViews {
			checkTable(string(view), from)
		}
		if ts.summing {
			note("sums", checkNoSumRepeats(ctx, replica))
			checkQuery("sums", "SELECT stream, bucket * 32 + arrayJoin(bitPositionsToArray(all_bits)) FROM "+sumsByBucket, nil)
		}
	}
	return errors.Join(problems...)
}

func checkNoSumRepeats(ctx context.Context, replica chtest.Client) error {
	wrong, err := queryMessages(ctx, replica,
		"SELECT stream, bucket * 32 FROM "+sumsByBucket+" WHERE all_rows != bitCount(all_bits) LIMIT 1")
	if len(wrong) > 0 {
		return fmt.Errorf("one of the 32 messages from %v is %w", wrong[0], errRepeated)
	}
	return err
}

var (
	errRepeated = errors.New("repeated")
	errMissing  = errors.New("missing")
)

// checkMessages wants each stream's messages between from and to, none twice, and none that was not produced.
func checkMessages(rows []message, from, to, produced counts) error {
	seen := map[message]bool{}
	for _, m := range rows {
		switch {
		case seen[m]:
			return fmt.Errorf("%v is %w", m, errRepeated)
		case m.Number < 0 || m.Number >= produced[m.Stream]:
			return fmt.Errorf("%v was never produced", m)
		}
		seen[m] = true
	}
	for _, name := range slices.Sorted(maps.Keys(to)) {
		for number := from[name]; number < to[name]; number++ {
			if m := (message{name, number}); !seen[m] {
				return fmt.Errorf("%v is %w", m, errMissing)
			}
		}
	}
	return nil
}

func TestTheCheckOfALayoutFindsMissingAndRepeatedRows(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	all := func() counts { return counts{"a": 100} }
	for _, c := range []struct {
		damage string
		want   error
	}{
		{"SELECT 1", nil},
		{"ALTER TABLE events DELETE WHERE number = 99 SETTINGS mutations_sync = 1", errMissing},
		{"ALTER TABLE sums DELETE WHERE bucket = 1 SETTINGS mutations_sync = 1", errMissing},
		{"TRUNCATE TABLE copies", errMissing},
		{"INSERT INTO sums VALUES ('a', 0, 1, 4)", errRepeated},
		{"INSERT INTO copies VALUES ('a', 7)", errRepeated},
	} {
		ts := newTables(t, layout{name: "plain", summing: true}, 1000, chtest.Shared(t))
		ts.addView(viewWithTable, func() counts { return nil })
		ts.exec("INSERT INTO events SELECT 'a', number FROM numbers(100)", c.damage)
		if err := ts.check(all(), all); !errors.Is(err, c.want) {
			t.Errorf("after %s: got %v, want %v", c.damage, err, c.want)
		}
		ts.exec("DROP DATABASE " + ts.database)
	}
}
