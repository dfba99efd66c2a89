package query_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// selectText runs a query whose parameters, if it has any, all get the value.
func selectText(
	t *testing.T, c *clickhouse.Client, q clickhouse.Query, sql string, value *string,
) (text string, err error) {
	t.Helper()
	q.Format, q.MaxRows, q.Values = "TabSeparatedRaw", 100, map[string]clickhouse.Value{}
	if q.MaxTime == 0 {
		q.MaxTime = testbed.Timeout
	}
	q.Statement, err = clickhouse.ParseStatement(sql)
	testbed.Must(t, err)
	for _, p := range q.Statement.Parameters {
		if q.Values[p.Name], err = p.Value(value); err != nil {
			return "", err
		}
	}
	err = c.Select(t.Context(), q, func(r io.Reader) error {
		data, err := io.ReadAll(r)
		text = strings.TrimSuffix(string(data), "\n")
		return err
	})
	return text, err
}

func selecting(t *testing.T, url string) *clickhouse.Client {
	c := clickhouse.Open(clickhouse.Options{URLs: []string{url}, Database: "default", User: "default"})
	t.Cleanup(c.Close)
	return c
}

func TestTextArrivesExactly(t *testing.T) {
	c := selecting(t, chtest.Shared(t).URL)
	var every []byte
	for b := range 256 {
		every = append(every, '\\', byte(b), byte(b))
	}
	texts := []string{
		"", " a ", `\N`, "NULL", "ᴺᵁᴸᴸ", `C:\new\x41\`, "a\tb\r\nc", "' OR 1=1 --", "{v:String}", "&readonly=0",
		string(every),
	}
	for _, text := range texts {
		want := hex.EncodeToString([]byte(text))
		for _, typ := range []string{"String", "Nullable(String)", "LowCardinality(Nullable(String))"} {
			got, err := selectText(t, c, clickhouse.Query{}, "SELECT lower(hex({v:"+typ+"}))", &text)
			if err != nil || got != want {
				t.Errorf("%.20q as %s arrives as %.40s, %v", text, typ, got, err)
			}
		}
		list, _ := json.Marshal([]string{text})
		got, err := selectText(t, c, clickhouse.Query{}, "SELECT lower(hex({v:Array(String)}[1]))", new(string(list)))
		if (err != nil || got != want) && text != string(every) {
			t.Errorf("%s arrives as %s, %v", list, got, err)
		}
	}
	if got, err := selectText(t, c, clickhouse.Query{}, "SELECT {v:Nullable(Date)} IS NULL", nil); got != "1" {
		t.Errorf("NULL gives %q, %v", got, err)
	}
}

func TestValuesArriveAsMeantOrNotAtAll(t *testing.T) {
	c := selecting(t, chtest.Shared(t).URL)
	const refused = "refused"
	for typ, cases := range map[string]map[string]string{
		"UInt8": {
			"255": "255", " 7": "7", "007": "7", "300": refused, "-1": refused, "": refused, "1.5": refused,
			"1 OR 1": refused,
		},
		"Int64":         {"-9223372036854775808": "-9223372036854775808", "9223372036854775808": refused, "-": refused},
		"Float32":       {"1.5": "1.5", "1e3": "1000", "1e60": refused, "1,5": refused},
		"Decimal(5, 2)": {"-1.230": "-1.23", "1.234": refused, "1000": refused, "1e-9": refused},
		"Bool":          {"true": "true", "0": "false", "2": refused},
		"Date": {
			"2024-02-29": "2024-02-29", "2023-02-29": refused, "2500-01-01": refused, "01/02/2024": refused,
			"19000": refused,
		},
		"Date32": {"1950-01-01": "1950-01-01"},
		"DateTime('Asia/Tokyo')": {
			"2024-01-02 03:04:05": "2024-01-02 03:04:05", "2024-01-02": "2024-01-02 00:00:00",
			"2024-01-02T03:04":         "2024-01-02 03:04:00",
			"2024-01-02T03:04:05.000Z": "2024-01-02 12:04:05", "2024-01-02T03:04:05-01:00": "2024-01-02 13:04:05",
			"1700000000": "2023-11-15 07:13:20", "1970-01-01T00:00:01Z": "1970-01-01 09:00:01",
			"2024-01-02 25:00:00": refused, "1700000000000": refused, "2200-01-01": refused,
			"2024-01-02T03:04:05 01:00": refused,
		},
		"DateTime64(3, 'UTC')": {
			"2024-01-02T03:04:05.678+01:00": "2024-01-02 02:04:05.678", "1950-01-01 00:00:00.5": "1950-01-01 00:00:00.500",
			"1700000000.25": "2023-11-14 22:13:20.250", "1700000000": "2023-11-14 22:13:20.000",
			"1970-01-01T00:00:01Z": "1970-01-01 00:00:01.000",
		},
		"UUID": {
			"123E4567-e89b-12d3-a456-426614174000": "123e4567-e89b-12d3-a456-426614174000",
			"z23e4567-e89b-12d3-a456-426614174000": refused,
		},
		"IPv4":                     {"192.0.2.1": "192.0.2.1", "192.0.2.256": refused},
		"Enum8('a}' = 1, 'b' = 2)": {"a}": "a}", "c": refused},
		"FixedString(2)":           {"ab": "ab", "abc": refused},
		"Nullable(UInt8)":          {"1": "1", `\N`: refused, "": refused},
		"Array(UInt8)": {
			"[1, 2]": "[1,2]", "[]": "[]", "[1,300]": refused, "1": refused, "[null]": refused, "null": refused,
		},
		"Array(String)":          {`['a', 'it\'s']`: `['a','it\'s']`, `["a','b"]`: `['a\',\'b']`, "['a'": refused},
		"Array(DateTime('UTC'))": {`["2024-01-02T03:04:05Z"]`: "['2024-01-02 03:04:05']"},
	} {
		sql := "SELECT {v:" + typ + "}"
		for text, want := range cases {
			got, err := selectText(t, c, clickhouse.Query{}, sql, &text)
			if err != nil && strings.Contains(err.Error(), `parameter "v" must be`) {
				got = refused
			}
			if got != want {
				t.Errorf("%q as %s gives %q, %v; want %s", text, typ, got, err, want)
			}
		}
		s, _ := clickhouse.ParseStatement(sql)
		if _, err := selectText(t, c, clickhouse.Query{}, sql, &s.Parameters[0].Example); err != nil {
			t.Errorf("the example of %s: %v", typ, err)
		}
	}
}

func TestAResultIsWholeOrAnError(t *testing.T) {
	user := func(name, profile string) string {
		return "<" + name + "><password>secret</password><profile>" + profile + "</profile></" + name + ">"
	}
	server := chtest.New(t, chtest.Options{
		Users: user("lax", "lax") + user("fixed", "fixed"),
		Profiles: "<lax><readonly>2</readonly><max_block_size>1</max_block_size>" +
			"<result_overflow_mode>break</result_overflow_mode>" +
			"<timeout_overflow_mode>break</timeout_overflow_mode></lax><fixed><readonly>1</readonly></fixed>",
	})
	c, lax := selecting(t, server.URL), clickhouse.Query{User: "lax", Password: "secret"}
	if got, err := selectText(t, c, lax, "SELECT currentUser()", nil); got != "lax" {
		t.Errorf("a user who is read-only already gets %q, %v", got, err)
	}
	if got, err := selectText(t, c, clickhouse.Query{}, "SELECT getSetting('readonly')", nil); got != "1" {
		t.Errorf("readonly is %q, %v", got, err)
	}
	refusal := func(q clickhouse.Query, sql string) *clickhouse.QueryError {
		t.Helper()
		got, err := selectText(t, c, q, sql, nil)
		refused, ok := errors.AsType[*clickhouse.QueryError](err)
		if !ok || got != "" {
			t.Fatalf("%s gives %.20q, %v", sql, got, err)
		}
		return refused
	}
	e := refusal(lax, "SELECT randomPrintableASCII(100000), throwIf(number = 50) FROM numbers(60)")
	if e.Name != "FUNCTION_THROW_IF_VALUE_IS_NON_ZERO" {
		t.Errorf("a late failure is %s", e.Name)
	}
	if e := refusal(lax, "SELECT number FROM numbers(101)"); !e.TooLarge() {
		t.Error(e)
	}
	e = refusal(clickhouse.Query{User: "fixed", Password: "secret"}, "SELECT 1")
	if !e.FailsAlways() || !strings.Contains(e.Error(), "readonly = 2") {
		t.Error(e)
	}
	lax.MaxTime = 200 * time.Millisecond
	if e := refusal(lax, "SELECT count() FROM system.numbers"); !e.TimedOut() {
		t.Error(e)
	}
}
