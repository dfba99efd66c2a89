package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const (
	extractTopic    = "com.clickhouse.kafka.connect.transforms.ExtractTopic"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
)

func withSchema(fields, payload string) message {
	return message{value: `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`}
}

// sinkCase loads messages under the official sink's config. Each row starts with the name of its table.
type sinkCase struct {
	name, columns string
	// tables are made beside t.
	tables, config []string
	messages       []message
	rows           []string
}

func runSinkCases(t *testing.T, cases []sinkCase) {
	shared := newRig(t, "")
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := shared.sibling(t, "("+c.columns+") ENGINE MergeTree ORDER BY () "+chtest.Window).useSinkConfig()
			for _, name := range c.tables {
				r.db.Exec("CREATE TABLE `" + name + "` AS t")
			}
			for i, m := range c.messages {
				// They are a day apart, from 14 November 2023.
				at := time.UnixMilli(1700000000123).Add(time.Duration(i) * 24 * time.Hour)
				r.kafka.SendRecords(t, &kgo.Record{Topic: r.topic, Timestamp: at, Key: orNull(m.key), Value: orNull(m.value)})
			}
			r.store(c.config...)
			r.checkFinalRows("SELECT _table, * FROM merge(currentDatabase(), '') ORDER BY 2",
				strings.ReplaceAll(strings.Join(c.rows, "\n"), "|", "\t"))
		})
	}
}

func TestTransformsThatMaskMoveAndRouteGiveTheSinksRows(t *testing.T) {
	testbed.Slow(t)
	runSinkCases(t, []sinkCase{
		{
			name: "MaskField",
			config: []string{
				"transforms", "a,b",
				"transforms.a.type", smt + "MaskField$Value", "transforms.a.fields", "s,n,ok,tags,none,user.ip",
				"transforms.b.type", smt + "MaskField$Value", "transforms.b.fields", "card,pin", "transforms.b.replacement", "-1",
			},
			columns: "id Int32, s String, n Float64, ok Bool, tags Array(String), none Nullable(String), " +
				"user Tuple(ip String), card String, pin Int32",
			messages: []message{{value: `{"id":1,"s":"x","n":1.5,"ok":true,"tags":["a"],"none":null,"user":{"ip":"i"},` +
				`"card":"4111","pin":1234}`}},
			rows: []string{`t|1||0|false|[]|\N|('i')|-1|-1`},
		},
		{
			name: "HeaderFrom",
			config: []string{
				"transforms", "a,b",
				"transforms.a.type", smt + "HeaderFrom$Value", "transforms.a.fields", "a", "transforms.a.headers", "h",
				"transforms.a.operation", "move",
				"transforms.b.type", smt + "HeaderFrom$Value", "transforms.b.fields", "b", "transforms.b.headers", "i",
				"transforms.b.operation", "copy",
			},
			columns:  "id Int32, a String, b String",
			messages: []message{{value: `{"id":1,"a":"x","b":"y"}`}},
			rows:     []string{"t|1||y"},
		},
		{
			name: "TimestampRouter",
			config: []string{
				"transforms", "a,b",
				"transforms.a.type", smt + "RegexRouter", "transforms.a.regex", ".*", "transforms.a.replacement", "t",
				"transforms.b.type", smt + "TimestampRouter", "topic2TableMap", "t-20231116=t",
			},
			columns: "id Int32", tables: []string{"t-20231114", "t-20231115"},
			messages: []message{{value: `{"id":1}`}, {value: `{"id":2}`}, {value: `{"id":3}`}},
			rows:     []string{"t-20231114|1", "t-20231115|2", "t|3"},
		},
		{
			name: "ExtractTopic of a field that is then dropped",
			config: []string{
				"transforms", "a,b,c",
				"transforms.a.type", extractTopic + "$Value", "transforms.a.field.name", "kind",
				"transforms.a.skip.missing.or.null", "true",
				"transforms.b.type", smt + "ReplaceField$Value", "transforms.b.exclude", "kind",
				"transforms.c.type", smt + "RegexRouter", "transforms.c.regex", `(\d)`, "transforms.c.replacement", "t$1",
			},
			columns: "id Int32, kind String", tables: []string{"click", "t7"},
			messages: []message{
				{value: `{"id":1,"kind":"click"}`}, {value: `{"id":2,"kind":7}`}, {value: `{"id":3,"kind":" "}`},
				{value: `{"id":4}`},
			},
			rows: []string{"click|1|", "t7|2|", "t|3|", "t|4|"},
		},
		{
			name: "ExtractTopic of a flattened field",
			config: []string{
				"transforms", "a,b", "errors.tolerance", "all",
				"transforms.a.type", smt + "Flatten$Value",
				"transforms.b.type", extractTopic + "$Value", "transforms.b.field.name", "meta.kind",
			},
			columns: "id Int32", tables: []string{"click"},
			messages: []message{{value: `{"id":1}`}, {value: `{"id":2,"meta":{"kind":"click"}}`}},
			rows:     []string{"click|2"},
		},
		{
			name: "ExtractTopic of a key, with CSV",
			config: []string{
				"transforms", "a", "transforms.a.type", extractTopic + "$Key", "value.converter", stringConverter,
				"insertFormat", "CSV",
			},
			columns: "id Int32", tables: []string{"click"},
			messages: []message{{key: "click", value: "1"}, {key: "t", value: "2"}},
			rows:     []string{"click|1", "t|2"},
		},
		{
			name: "ExtractTopic of a key's field",
			config: []string{
				"transforms", "a", "transforms.a.type", extractTopic + "$Key", "transforms.a.field.name", "kind",
				"key.converter", "JsonConverter", "key.converter.schemas.enable", "false",
			},
			columns: "id Int32", tables: []string{"click"},
			messages: []message{{key: `{"kind":"click"}`, value: `{"id":1}`}},
			rows:     []string{"click|1"},
		},
		{
			name: "InsertField's timestamp",
			config: []string{
				"transforms", "a,b",
				"transforms.a.type", smt + "InsertField$Value", "transforms.a.timestamp.field", "as_text",
				"transforms.b.type", smt + "InsertField$Value", "transforms.b.timestamp.field", "at",
			},
			columns:  "id Int32, as_text String, at DateTime64(3, 'UTC')",
			messages: []message{{value: `{"id":1}`}},
			rows:     []string{"t|1|1700000000123|2023-11-14 22:13:20.123"},
		},
		{
			name: "InsertField's timestamp with a schema",
			config: []string{
				"value.converter.schemas.enable", "true", "transforms", "a,b,c",
				"transforms.a.type", smt + "InsertField$Value", "transforms.a.timestamp.field", "millis",
				"transforms.b.type", smt + "InsertField$Value", "transforms.b.timestamp.field", "iso",
				"transforms.c.type", smt + "Cast$Value", "transforms.c.spec", "iso:string",
			},
			columns:  "id Int32, millis String, iso String",
			messages: []message{withSchema(`{"field":"id","type":"int32"}`, `{"id":1}`)},
			rows:     []string{"t|1|1700000000123|2023-11-14T22:13:20.123Z"},
		},
	})
}

// docs/from-kafka-connect.md lists these under "What differs".
func TestValuesThatDifferFromTheSinks(t *testing.T) {
	runSinkCases(t, []sinkCase{
		{
			name: "without a schema",
			columns: "id Int32, at DateTime64(3, 'UTC'), ms DateTime('UTC'), s Nullable(String) DEFAULT 'x', " +
				"price Decimal(10, 2), n Nullable(Int32), " +
				"name String, `a.b` String, doc String",
			messages: []message{{value: `{"id":1,"at":2000000000,"ms":1700000000123,"s":null,"price":1.239,"n":"","Name":"n",` +
				`"a":{"b":"c"},"doc":{"x":1.50,"y":null}}`}},
			rows: []string{`t|1|2033-05-18 03:33:20.000|2023-11-14 22:13:20|\N|1.24|\N|n|c|{"x":1.50,"y":null}`},
		},
		{
			name:    "with a schema",
			config:  []string{"value.converter.schemas.enable", "true", "dateTimeFormats", "zoned=yyyy-MM-dd HH:mm:ssXXX"},
			columns: "id Int32, zoned DateTime64(3, 'UTC'), centi DateTime64(2, 'UTC'), absent Int32",
			messages: []message{withSchema(
				`{"field":"id","type":"int32"},{"field":"zoned","type":"string"},{"field":"centi","type":"string"}`,
				`{"id":1,"zoned":"2024-05-06 09:00:00+02:00","centi":"2024-05-06T07:00:00.25Z"}`)},
			rows: []string{"t|1|2024-05-06 07:00:00.000|2024-05-06 07:00:00.25|0"},
		},
		{
			name: "in transforms",
			config: []string{
				"transforms", "a,b", "transforms.a.type", smt + "ReplaceField$Value", "transforms.a.exclude", "email",
				"transforms.b.type", smt + "TimestampConverter$Value", "transforms.b.field", "at",
				"transforms.b.target.type", "Timestamp",
				"transforms.b.format", "yyyy-MM-dd HH:mm:ss.SSS", "errors.tolerance", "all",
			},
			columns: "id Int32, Email String, at DateTime64(3, 'UTC')",
			messages: []message{
				{value: `{"id":1,"at":"2024-02-30 07:00:00.000"}`},
				{value: `{"id":2,"Email":"e","at":"2024-05-06 07:00:00.123456"}`},
			},
			rows: []string{"t|2||2024-05-06 07:00:00.123"},
		},
		{
			name:     "in CSV",
			config:   []string{"value.converter", stringConverter, "insertFormat", "CSV", "errors.tolerance", "all"},
			columns:  "id UInt8, s Nullable(String) DEFAULT 'x', tags Array(String)",
			messages: []message{{value: "300,a,[]"}, {value: ",,"}, {value: "2,caf\xe9,[]"}, {value: `1,,"['a','b']"`}},
			rows:     []string{`t|1|\N|['a','b']`},
		},
	})
}

func TestTheSinksCSVFollowsItsTable(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree).useSinkConfig()
	r.store("value.converter", stringConverter, "insertFormat", "CSV")
	r.send(0, "1")
	r.awaitRows("SELECT * FROM t", "1")
	r.db.Exec("ALTER TABLE t ADD COLUMN s String FIRST")
	r.send(0, "a,2")
	r.checkFinalRows("SELECT id, s FROM t ORDER BY id", "1\t\n2\ta")
}
