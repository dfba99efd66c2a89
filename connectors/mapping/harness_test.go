package mapping_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

var batchTime = time.Date(2026, 3, 4, 23, 30, 0, 250e6, time.UTC)

// lenient lets tests make every type that a user can.
const lenient = "allow_suspicious_low_cardinality_types=1&allow_suspicious_variant_types=1&enable_time_time64_type=1" +
	"&allow_suspicious_fixed_string_types=1&input_format_binary_read_json_as_string=1&input_format_native_allow_types_conversion=0" +
	"&input_format_csv_detect_header=0&input_format_tsv_detect_header=0&async_insert=0&print_pretty_type_names=0"

// server is a database in a real ClickHouse, and the Catalog of its tables.
type server struct {
	*chtest.DB
	t      testing.TB
	tables map[column.TableName]*column.Table
}

func newServer(t testing.TB) *server {
	return &server{chtest.NewDB(t), t, map[column.TableName]*column.Table{}}
}

func (s *server) try(query string, body ...[]byte) (string, error) {
	params := "/?" + lenient + "&database=" + s.Name
	if len(body) > 0 {
		params += "&query=" + url.QueryEscape(query)
	} else {
		body = [][]byte{[]byte(query)}
	}
	reply, err := http.Post(s.URL+params, "", bytes.NewReader(bytes.Join(body, nil)))
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%.200s: %s", query, text)
	}
	return strings.TrimSuffix(string(text), "\n"), err
}

func (s *server) run(query string, body ...[]byte) string {
	s.t.Helper()
	text, err := s.try(query, body...)
	testbed.Must(s.t, err)
	return text
}

// table makes a table anew, and returns what a decoder knows of it.
func (s *server) table(name, columns string) *column.Table {
	s.t.Helper()
	s.run("CREATE OR REPLACE TABLE `" + name + "` (" + columns + ") ENGINE Memory")
	clear(s.tables)
	table, err := s.Table(s.t.Context(), column.TableName{Database: s.Name, Name: name})
	testbed.Must(s.t, err)
	return table
}

// Table takes a DEFAULT for computed if it has a * in it, and a column with a comment for one that files rows.
func (s *server) Table(_ context.Context, name column.TableName) (*column.Table, error) {
	if table := s.tables[name]; table != nil {
		return table, nil
	}
	table := &column.Table{Name: name, Zone: time.UTC}
	for line := range strings.Lines(s.run(fmt.Sprintf("SELECT name, type, default_kind, default_expression, comment FROM system.columns "+
		"WHERE database = '%s' AND table = unhex('%x') ORDER BY position FORMAT TSVRaw", name.Database, name.Name))) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		def := column.Def{Name: f[0], Type: f[1], Files: f[4] != ""}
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
			def.Constant, _ = hex.DecodeString(s.run("SELECT hex(formatRow('RowBinary', CAST(" + expression + " AS " + def.Type + ")))"))
		}
		table.Columns = append(table.Columns, def)
	}
	if table.Columns == nil {
		return nil, fault.Setupf("%s: %w", name, column.ErrNoTable)
	}
	s.tables[name] = table
	return table, nil
}

func (s *server) Create(_ context.Context, name column.TableName, defs []column.Def) error {
	_, err := s.try("CREATE TABLE `" + name.Name + "` (" + declare(defs, "") + ") ENGINE Memory")
	return err
}

func (s *server) Evolve(_ context.Context, name column.TableName, defs []column.Def) error {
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
	var names []string
	for _, def := range body.Columns {
		names = append(names, "`"+def.Name+"`")
	}
	_, err := s.try("INSERT INTO `"+table+"` ("+strings.Join(names, ", ")+") FORMAT "+body.Format, body.Parts...)
	return err
}

// insert sends all of a sheet's rows.
func (s *server) insert(sheet *mapping.Sheet) {
	s.t.Helper()
	for _, rows := range sheet.Rows() {
		if rows.Len() > 0 {
			testbed.Must(s.t, s.send(rows.Table().Name.Name, whole(rows)))
		}
	}
}

func (s *server) sheet(o mapping.Options) *mapping.Sheet {
	s.t.Helper()
	o.Database = s.Name
	return newMapper(s.t, o).NewSheet(s)
}

// want compares a query's lines, whose values it parts with spaces.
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
	return &record.Record{Partition: record.Partition{Topic: "t"}, Millis: -1, Value: []byte(value)}
}

// add appends records that must be good, and then spoils their bytes, which the sheet must not keep.
func add(t testing.TB, sheet *mapping.Sheet, records ...*record.Record) {
	t.Helper()
	for _, rec := range records {
		own := rec.Clone()
		if err := sheet.Append(t.Context(), &own, rec.Offset); err != nil {
			t.Errorf("%.200s: %v", rec.Value, err)
		}
		clear(own.Value)
		clear(own.Key)
	}
}

func addText(t testing.TB, sheet *mapping.Sheet, values ...string) {
	t.Helper()
	for _, value := range values {
		add(t, sheet, message(value))
	}
}

// refuse appends a record that must be bad, for a cause that mentions each of the phrases.
func refuse(t testing.TB, sheet *mapping.Sheet, rec *record.Record, phrases ...string) {
	t.Helper()
	wantError(t, sheet.Append(t.Context(), rec, 0), fault.BadRecord, fmt.Sprintf("%.200s", rec.Value), phrases...)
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
	others map[column.TableName]*column.Table
}

func describe(columns ...string) described {
	table := &column.Table{Name: column.TableName{Database: "default", Name: "t"}, Zone: time.UTC}
	for _, c := range columns {
		name, typeName, _ := strings.Cut(c, " ")
		table.Columns = append(table.Columns, column.Def{Name: name, Type: typeName})
	}
	return described{table: table, others: map[column.TableName]*column.Table{table.Name: table}}
}

func (d described) Table(_ context.Context, name column.TableName) (*column.Table, error) {
	if d.others[name] == nil {
		d.others[name] = &column.Table{Name: name, Columns: d.table.Columns}
	}
	return d.others[name], nil
}
