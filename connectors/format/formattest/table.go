package formattest

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// Keys are a connector's keys, beyond its topic and its server.
type Keys = map[string]string

// Parse returns the config of a connector for topic t.
func Parse(keys Keys) (*connectors.Config, error) {
	all := Keys{"name": "c", "topics": "t", "kafka.brokers": "127.0.0.1:9092", "clickhouse.url": "http://127.0.0.1:8123"}
	maps.Copy(all, keys)
	config, problems := connectors.Environment{}.Parse(all)
	return config, problems.Err()
}

// Loader loads records into table t of a database of its own.
type Loader struct {
	*chtest.DB
	t      testing.TB
	client *clickhouse.Client
	writer *mapping.RowWriter
	offset int64
}

// NewLoader creates the table, unless columns is empty. They may be followed by an ENGINE and an ORDER BY.
func NewLoader(t testing.TB, columns string, keys Keys) *Loader {
	t.Helper()
	db := chtest.NewDB(t)
	if columns != "" {
		list, engine, found := strings.Cut(columns, " ENGINE ")
		if !found {
			engine = "MergeTree ORDER BY tuple()"
		}
		db.Exec("CREATE TABLE t (" + list + ") ENGINE " + engine + " " + chtest.Window)
	}
	keys = maps.Clone(keys)
	keys["clickhouse.url"], keys["clickhouse.database"] = db.URL, db.Name
	config, err := Parse(keys)
	testbed.Must(t, err)
	client := clickhouse.Open(config.ClickHouse)
	t.Cleanup(client.Close)
	return &Loader{DB: db, t: t, client: client, writer: config.Mapper.NewRowWriter(client)}
}

// Try gives the record the next offset, and afterwards overwrites its bytes, to show that nothing keeps them.
func (l *Loader) Try(rec *record.Record) error {
	own := rec.Clone()
	own.Offset = l.offset
	l.offset++
	defer clear(own.Value)
	defer clear(own.Key)
	return l.writer.Append(l.t.Context(), &own, own.Offset)
}

// Add takes records that must be good.
func (l *Loader) Add(records ...*record.Record) {
	l.t.Helper()
	for _, rec := range records {
		if err := l.Try(rec); err != nil {
			l.t.Fatalf("%.200q: %v", rec.Value, err)
		}
	}
}

// Refuse takes a record that must be bad, for a cause that has all the phrases.
func (l *Loader) Refuse(rec *record.Record, phrases ...string) {
	l.t.Helper()
	if err := checkFault(l.Try(rec), fault.BadRecord, phrases); err != nil {
		l.t.Errorf("%.200q: %v", rec.Value, err)
	}
}

// TakeStats returns the writer's counts since the last call.
func (l *Loader) TakeStats() mapping.RowStats { return l.writer.TakeStats() }

// Flush inserts what was added.
func (l *Loader) Flush() {
	l.t.Helper()
	for _, rows := range l.writer.Rows() {
		if rows.Len() == 0 {
			continue
		}
		state, err := l.client.InspectNow(l.t.Context(), rows.Table().Name)
		testbed.Must(l.t, err)
		_, err = l.client.Insert(l.t.Context(), clickhouse.Insert{State: state, Token: testbed.Unique("token"),
			Body:  column.Encode([]column.Span{{Rows: rows, To: rows.Len()}}, time.Now()),
			Fence: func(context.Context) error { return nil }})
		testbed.Must(l.t, err)
	}
	l.writer.Reset()
}

// Want flushes, and compares a query's lines, whose values it separates with spaces.
func (l *Loader) Want(query string, lines ...string) {
	l.t.Helper()
	l.Flush()
	if got, want := strings.ReplaceAll(l.Text(query), "\t", " "), strings.Join(lines, "\n"); got != want {
		l.t.Errorf("%s gives\n%s\nwant\n%s", query, got, want)
	}
}

// WantColumns checks the table's columns, each as its name and type.
func (l *Loader) WantColumns(columns ...string) {
	l.t.Helper()
	l.Want("SELECT name, type FROM system.columns "+
		"WHERE database = currentDatabase() AND table = 't' ORDER BY position", columns...)
}

// WantAsServer has the server read the same data into a copy of the table, and compares the two by
// their column id. clause holds the insert's SETTINGS and FORMAT.
func (l *Loader) WantAsServer(clause string, data []byte) {
	l.t.Helper()
	l.Flush()
	l.Exec("CREATE TABLE peer AS t", "INSERT INTO peer "+clause+"\n"+string(data))
	const all = " ORDER BY id FORMAT JSONEachRow"
	ours, theirs := l.Lines("SELECT * FROM t"+all), l.Lines("SELECT * FROM peer"+all)
	if len(ours) == 0 || len(ours) != len(theirs) {
		l.t.Fatalf("we read %d rows and the server %d", len(ours), len(theirs))
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			from := 0
			for from < min(len(ours[i]), len(theirs[i])) && ours[i][from] == theirs[i][from] {
				from++
			}
			from = max(from-100, 0)
			l.t.Fatalf("in row %d we read\n%.300s\nand the server\n%.300s\n%s",
				i, ours[i][from:], theirs[i][from:], l.Text("SHOW CREATE TABLE t"))
		}
	}
}
