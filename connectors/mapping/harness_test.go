package mapping_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/topic"
)

var batchTime = time.Date(2026, 3, 4, 23, 30, 0, 250e6, time.UTC)

// server is a database in a real ClickHouse, and the Catalog of its tables.
type server struct {
	*chtest.DB
	t      testing.TB
	tables map[dbname.Table]*column.Table
	// client sends blocks as a task does on this release.
	client *clickhouse.Client
}

func newServer(t testing.TB) *server {
	db := chtest.NewDB(t).AnyType()
	db.Settings.Set("print_pretty_type_names", "0")
	client := clickhouse.Open(clickhouse.Options{URLs: []string{db.URL}, Database: db.Name, User: "default",
		AtLeastOnce: true})
	t.Cleanup(client.Close)
	return &server{db, t, map[dbname.Table]*column.Table{}, client}
}

func (s *server) try(query string) (string, error) { return s.Query(context.Background(), query) }

// has reports whether the release can load a type.
func (s *server) has(typeName string) bool {
	for part, release := range map[string]string{
		"JSON": "24.10", "Dynamic": "24.10", "BFloat16": "24.11", `Time(64)?`: "25.6", "QBit": "25.10", "Geometry": "25.11",
		`Nullable\((Tuple|Point)`: "26.1",
	} {
		if regexp.MustCompile(`\b`+part+`\b`).MatchString(typeName) && !s.AtLeast(s.t, release) {
			return false
		}
	}
	return true
}

func (s *server) run(query string) string {
	s.t.Helper()
	text, err := s.try(query)
	testbed.Must(s.t, err)
	return text
}

// table makes a table anew, and returns what a decoder knows of it.
func (s *server) table(name, columns string) *column.Table {
	s.t.Helper()
	s.run("CREATE OR REPLACE TABLE `" + name + "` (" + columns + ") ENGINE Memory")
	clear(s.tables)
	table, err := s.Table(s.t.Context(), dbname.Table{Database: s.Name, Name: name})
	testbed.Must(s.t, err)
	return table
}

// Table takes a DEFAULT for computed if it has a * in it, and a column with a comment for one that files rows.
func (s *server) Table(_ context.Context, name dbname.Table) (*column.Table, error) {
	if table := s.tables[name]; table != nil {
		return table, nil
	}
	table := &column.Table{Name: name, Zone: time.UTC, BasicTimes: !s.AtLeast(s.t, "26.5"),
		WideTimes: s.AtLeast(s.t, "26.7")}
	query := fmt.Sprintf("SELECT name, type, default_kind, default_expression, comment FROM system.columns "+
		"WHERE database = '%s' AND table = unhex('%x') ORDER BY position FORMAT TSVRaw", name.Database, name.Name)
	for line := range strings.Lines(s.run(query)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		def := column.Def{Name: f[0], Type: f[1], InPartitionKeyOrTTL: f[4] != ""}
		switch expression := f[3]; {
		case f[2] == "MATERIALIZED", f[2] == "ALIAS":
			table.Derived = append(table.Derived, def.Name)
			continue
		case strings.HasPrefix(expression, "now"), expression == "today()":
			def.Default = column.DefaultBatchTime
		case strings.Contains(expression, "*"):
			def.Default = column.DefaultComputed
		case expression != "":
			def.Default = column.DefaultConstant
			def.Constant, _ = hex.DecodeString(s.run("SELECT hex(formatRow('RowBinary', CAST(" + expression + " AS " +
				def.Type + ")))"))
		}
		table.Columns = append(table.Columns, def)
	}
	if table.Columns == nil {
		return nil, fault.Setupf("%s: %w", name, column.ErrNoTable)
	}
	s.tables[name] = table
	return table, nil
}

func (s *server) Create(_ context.Context, name dbname.Table, defs []column.Def) error {
	_, err := s.try("CREATE TABLE `" + name.Name + "` (" + declare(defs, "") + ") ENGINE Memory")
	return err
}

func (s *server) Evolve(_ context.Context, name dbname.Table, defs []column.Def) error {
	delete(s.tables, name)
	_, err := s.try("ALTER TABLE `" + name.Name + "` " + declare(defs, "ADD COLUMN IF NOT EXISTS "))
	return err
}

func declare(defs []column.Def, prefix string) string {
	var list []string
	for _, def := range defs {
		list = append(list, prefix+"`"+def.Name+"` "+def.Type)
	}
	return strings.Join(list, ", ")
}

func (s *server) send(table string, body column.Body) error {
	state, err := s.client.InspectNow(s.t.Context(), dbname.Table{Database: s.Name, Name: table})
	if err != nil {
		return err
	}
	_, err = s.client.Insert(s.t.Context(), clickhouse.Insert{State: state, Token: testbed.Unique("block"), Body: body})
	return err
}

// insert sends all of a writer's rows.
func (s *server) insert(writer *mapping.RowWriter) {
	s.t.Helper()
	for _, rows := range writer.Rows() {
		if rows.Len() > 0 {
			testbed.Must(s.t, s.send(rows.Table().Name.Name, whole(rows)))
		}
	}
}

func (s *server) newWriter(o mapping.Options) *mapping.RowWriter {
	s.t.Helper()
	o.Database = s.Name
	return newMapper(s.t, o).NewRowWriter(s)
}

// want compares a query's lines, whose values it separates with spaces.
func (s *server) want(query string, lines ...string) {
	s.t.Helper()
	if got, want := strings.ReplaceAll(s.run(query+" FORMAT TSVRaw"), "\t", " "), strings.Join(lines, "\n"); got != want {
		s.t.Errorf("%s gives\n%s\nwant\n%s", query, got, want)
	}
}

func whole(rows *column.Rows) column.Body {
	return column.Encode([]column.Span{{Rows: rows, To: rows.Len()}}, batchTime)
}

func newMapper(t testing.TB, o mapping.Options) *mapping.Mapper {
	t.Helper()
	m, err := mapping.New(o)
	testbed.Must(t, err)
	return m
}

// message is a record of topic t.
func message(value string) *record.Record {
	return &record.Record{Partition: topic.Partition{Topic: "t"}, Millis: -1, Value: []byte(value)}
}

// add appends records that must be good, and then overwrites their bytes, which the writer must not keep.
func add(t testing.TB, writer *mapping.RowWriter, records ...*record.Record) {
	t.Helper()
	for _, rec := range records {
		own := rec.Clone()
		if err := writer.Append(t.Context(), &own, rec.Offset); err != nil {
			t.Errorf("%.200s: %v", rec.Value, err)
		}
		clear(own.Value)
		clear(own.Key)
	}
}

func addText(t testing.TB, writer *mapping.RowWriter, values ...string) {
	t.Helper()
	for _, value := range values {
		add(t, writer, message(value))
	}
}

// refuse appends a record that must be bad, for a cause that mentions each of the phrases.
func refuse(t testing.TB, writer *mapping.RowWriter, rec *record.Record, phrases ...string) {
	t.Helper()
	wantError(t, writer.Append(t.Context(), rec, 0), fault.BadRecord, fmt.Sprintf("%.200s", rec.Value), phrases...)
}

func wantError(t testing.TB, err error, kind fault.Kind, subject string, phrases ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind ||
		slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(err.Error(), p) }) {
		t.Errorf("%s: got %v (kind %d), want kind %d with %q", subject, err, fault.KindOf(err), kind, phrases)
	}
}

// described is a Catalog for tests that send nothing: every table has the same columns.
type described struct {
	mapping.Catalog
	table  *column.Table
	others map[dbname.Table]*column.Table
}

func describe(columns ...string) described {
	table := &column.Table{Name: dbname.Table{Database: "default", Name: "t"}, Zone: time.UTC}
	for _, c := range columns {
		name, typeName, _ := strings.Cut(c, " ")
		table.Columns = append(table.Columns, column.Def{Name: name, Type: typeName})
	}
	return described{table: table, others: map[dbname.Table]*column.Table{table.Name: table}}
}

func (d described) Table(_ context.Context, name dbname.Table) (*column.Table, error) {
	if d.others[name] == nil {
		d.others[name] = &column.Table{Name: name, Columns: d.table.Columns}
	}
	return d.others[name], nil
}
