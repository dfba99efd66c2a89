package mapping_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// loader takes messages to the table t as a connector does, with the real client for everything.
type loader struct {
	*clickhouse.Client
	t    *testing.T
	name dbname.Table
}

func newLoader(t *testing.T, db *chtest.DB, o clickhouse.Options) loader {
	o.URLs = []string{db.URL}
	l := loader{clickhouse.Open(o), t, dbname.Table{Database: db.Name, Name: "t"}}
	t.Cleanup(l.Close)
	return l
}

func (l loader) problems() error {
	_, problems := l.Preflight(l.t.Context(), l.name)
	return errors.Join(problems...)
}

// load previews one block of messages, and inserts it.
func (l loader) load(o mapping.Options, messages ...string) error {
	l.t.Helper()
	o.Database = l.name.Database
	writer := newMapper(l.t, o).NewRowWriter(l.Client)
	addText(l.t, writer, messages...)
	state, err := l.InspectNow(l.t.Context(), l.name)
	testbed.Must(l.t, err)
	body := whole(writer.Rows()[len(writer.Rows())-1])
	insert := clickhouse.Insert{State: state, Token: testbed.Unique("block"), Body: body}
	if _, err := l.Insert(l.t.Context(), insert); err != nil {
		return err
	}
	if refused, err := l.DryRun(l.t.Context(), state, body); refused != nil || err != nil {
		l.t.Errorf("the dry run of a block that landed gives %v, %v", refused, err)
	}
	if _, err := l.Show(l.t.Context(), state, body); err != nil {
		l.t.Errorf("a block that landed cannot be shown: %v", err)
	}
	return nil
}

// Each block of such a table is tried first, in a query that names the types of its columns.
func TestEveryTypeInATableWhoseBlocksAreTried(t *testing.T) {
	testbed.Slow(t)
	s := newServer(t)
	sections := append(s.valueSections(), "Nullable(Tuple(a UInt8))\n[1] => (1)\nnull => \\N",
		"Array(Nullable(Point))\n[[1, 2]] => [(1,2)]")
	s.Settings.Set("flatten_nested", "0")
	sections = append(sections, "Nested(a UInt8)\n[{\"a\": 1}] => [(1)]")
	for _, section := range sections {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		typeName, rows := lines[0], lines[1:]
		if strings.Contains(typeName, " | ") || !s.has(typeName) {
			continue
		}
		s.run("CREATE OR REPLACE TABLE t (id UInt8, ver UInt8 DEFAULT id + 1, gone UInt8, v " + typeName + ", unsent " +
			typeName + ") " +
			"ENGINE ReplacingMergeTree(ver, gone) PARTITION BY id % 2 ORDER BY id " + chtest.Window)
		l := newLoader(t, s.DB, clickhouse.Options{})
		var messages, want []string
		for id, row := range rows {
			if input, result, _ := strings.Cut(row, " =>"); !strings.HasPrefix(result, " ! ") {
				messages = append(messages, fmt.Sprintf(`{"id": %d, "v": %s}`, id, input))
				want = append(want, strings.TrimPrefix(result, " "))
			}
		}
		// The second block is sent row by row, since only some of its rows have a version.
		for _, block := range [][]string{messages, append(slices.Clone(messages), `{"id": 255, "ver": 1}`)} {
			s.run("TRUNCATE t")
			if err := l.load(mapping.Options{}, block...); err != nil {
				t.Fatalf("%s: %v", typeName, err)
			}
			s.want("SELECT v FROM t WHERE id < 255 ORDER BY id", want...)
			wantError(t, l.load(mapping.Options{}, append(block, `{"id": 254, "gone": 2}`)...), fault.BadRecord, typeName,
				"is_deleted")
		}
	}
}

func TestNoProfileChangesHowABlockIsRead(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	chtest.Shared(t).Needs(t, "25.8", "JSON with all these settings")
	var profile string
	for name, value := range map[string]string{
		"date_time_input_format": "best_effort_us", "input_format_null_as_default": "0", "input_format_json_max_depth": "1",
		"input_format_try_infer_dates": "0", "input_format_json_try_infer_numbers_from_strings": "1",
		"json_type_escape_dots_in_keys":           "1",
		"input_format_json_read_bools_as_numbers": "0", "use_json_alias_for_old_object_type": "1",
		"format_binary_max_string_size": "5000", "format_binary_max_array_size": "1", "data_type_default_nullable": "1",
		"input_format_try_infer_variants": "1",
	} {
		profile += fmt.Sprintf("<%s>%s</%[1]s>", name, value)
	}
	const bound = "<input_format_try_infer_dates>0</input_format_try_infer_dates>" +
		"<constraints><input_format_try_infer_dates><readonly/></input_format_try_infer_dates></constraints>"
	db := chtest.New(t, chtest.Options{
		Profiles: "<odd>" + profile + "</odd><bound>" + bound + "</bound>",
		Users:    "<odd><password/><profile>odd</profile></odd><bound><password/><profile>bound</profile></bound>",
	}).NewDB(t)
	db.Exec("CREATE TABLE t (id UInt8, n UInt8 DEFAULT id, list Array(String), j JSON(a.at DateTime('Asia/Tokyo'), " +
		"n UInt8, b UInt8)) " +
		"ENGINE MergeTree ORDER BY id " + chtest.Window)
	stored := func(o clickhouse.Options) string {
		t.Helper()
		db.Exec("TRUNCATE t")
		l := newLoader(t, db, o)
		testbed.Must(t, l.problems())
		testbed.Must(t, l.load(mapping.Options{}, `{"id": 1, "n": 1, "list": ["", "`+strings.Repeat("x", 6000)+`"]}`,
			`{"id": 2, "j": {"a.at": "2024-01-15T10:30:00Z", "n": "", "b": true, "zip": "123", "x": {"day": "2024-01-15"}}}`))
		return db.Text("SELECT j.a.at, j.n, j.b, dynamicType(j.zip), dynamicType(j.x.day) FROM t WHERE id = 2")
	}
	const want = "2024-01-15 19:30:00\t0\t1\tString\tDate"
	for _, user := range []string{"default", "odd"} {
		if got := stored(clickhouse.Options{User: user}); got != want {
			t.Errorf("user %s stores %q, want %q", user, got, want)
		}
	}

	wantError(t, newLoader(t, db, clickhouse.Options{User: "bound"}).problems(), fault.Setup, "a constraint",
		"input_format_try_infer_dates")
	own := map[string]string{"input_format_try_infer_dates": "0", "input_format_try_infer_datetimes": "0",
		"date_time_input_format": "basic"}
	if got := stored(clickhouse.Options{User: "bound", Settings: own}); got != strings.Replace(want, "Date", "String", 1) {
		t.Errorf("with the connector's own settings, it stores %q", got)
	}
}

func TestTimesAtTypedPaths(t *testing.T) {
	db := chtest.NewDB(t)
	db.Needs(t, "25.3", "JSON")
	db.Exec("CREATE TABLE t (id UInt8, j JSON(s DateTime('Europe/Berlin'), " +
		"us Nullable(DateTime64(6, 'Europe/Berlin')))) " +
		"ENGINE MergeTree ORDER BY id " + chtest.Window)
	// In Berlin, the clocks show 02:30 at both of the times in October.
	seconds := []string{"1970-01-01 00:00:00", "1970-01-01 00:00:05", "2024-10-27 00:30:00", "2024-10-27 01:30:00",
		"2106-02-07 06:28:15"}
	micros := []string{"1950-01-01 00:00:00.500000", "1969-12-31 23:59:59.999000", "1970-01-01 00:00:00.000001",
		"2024-10-27 01:30:00.050000", "2299-12-31 12:00:00.250000"}
	var messages, want []string
	for i := range seconds {
		messages = append(messages, fmt.Sprintf(`{"id": %d, "j": {"s": "%sZ", "us": "%sZ"}}`, i, seconds[i], micros[i]))
		want = append(want, seconds[i]+"\t"+micros[i])
	}
	for _, settings := range []map[string]string{nil, {"date_time_input_format": "basic"}} {
		db.Exec("TRUNCATE t")
		testbed.Must(t, newLoader(t, db, clickhouse.Options{Settings: settings}).load(mapping.Options{}, messages...))
		got := db.Lines("SELECT toTimeZone(j.s, 'UTC'), toTimeZone(j.us, 'UTC') FROM t ORDER BY id")
		if !slices.Equal(got, want) {
			t.Errorf("with the settings %v:\n got %q\nwant %q", settings, got, want)
		}
	}
}

func TestTheProfileAppliesWhereTheServerParses(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	db := chtest.New(t, chtest.Options{
		Profiles: "<american><date_time_input_format>best_effort_us</date_time_input_format></american>",
		Users:    "<american><password/><profile>american</profile></american>",
	}).NewDB(t)
	db.AnyType().Exec("CREATE TABLE t (at DateTime('UTC'), j JSON) ENGINE MergeTree ORDER BY at " + chtest.Window)
	for _, settings := range []map[string]string{nil, {"date_time_input_format": "best_effort"}} {
		l := newLoader(t, db, clickhouse.Options{User: "american", ServerParses: true, Settings: settings})
		testbed.Must(t, l.problems())
		testbed.Must(t, l.load(mapping.Options{Format: "clickhouse:JSONEachRow"}, `{"at": "03/04/2024", "j": {"a": true}}`))
	}
	if got := db.Text("SELECT toDate(at), j.a FROM t ORDER BY at"); got != "2024-03-04\ttrue\n2024-04-03\ttrue" {
		t.Errorf("got %q", got)
	}
}

func TestJSONLoadsOrNamesItsRelease(t *testing.T) {
	s := newServer(t)
	examples := map[string]string{
		"JSON": `{"a": 1}`, "Dynamic": `{"a": 1}`, "Array(Tuple(j JSON))": `[{"j": {"a": 1}}]`,
	}
	for typeName, value := range examples {
		s.run("CREATE OR REPLACE TABLE t (id UInt8, plain Tuple(JSON String), v " + typeName +
			") ENGINE MergeTree ORDER BY id " + chtest.Window)
		l := newLoader(t, s.DB, clickhouse.Options{})
		testbed.Must(t, l.load(mapping.Options{}, `{"id": 1, "plain": ["x"]}`))
		for _, err := range []error{l.problems(), l.load(mapping.Options{}, `{"id": 2, "v": `+value+`}`)} {
			if s.AtLeast(t, "24.10") {
				testbed.Must(t, err)
			} else {
				wantError(t, err, fault.Setup, typeName, "`v`", "needs ClickHouse 24.10")
			}
		}
	}
}

func TestAUnionMakesAColumnOnEveryRelease(t *testing.T) {
	const union = `["null", "long", "string"]`
	const schema = `{"type": "record", "name": "r", "fields": [{"name": "id", "type": "int"},
		{"name": "u", "type": ` + union + `},
		{"name": "list", "type": {"type": "array", "items": ` + union + `}}]}`
	// The id 1, the long 7, and a list of "x" and null.
	const record = "\x02" + "\x02\x0e" + "\x04\x04\x02x\x00\x00"
	for _, o := range []mapping.Options{{Create: true}, {Evolve: true}} {
		db := chtest.NewDB(t)
		if o.Evolve {
			db.Exec("CREATE TABLE t (id Int32) ENGINE MergeTree ORDER BY id " + chtest.Window)
		}
		o.Format, o.Schema = "avro", schema
		testbed.Must(t, newLoader(t, db, clickhouse.Options{}).load(o, record))
		want := "7\t['x',NULL]\tArray(Variant(Int64, String))"
		if !db.AtLeast(t, "25.3") {
			want = "7\t['x',NULL]\tArray(Nullable(String))"
		}
		if got := db.Text("SELECT u, list, toTypeName(list) FROM t"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
