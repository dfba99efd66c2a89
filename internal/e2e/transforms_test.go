package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const smt = "org.apache.kafka.connect.transforms."

// message is a record whose empty parts are null. Its header, if any, has a null value.
type message struct{ key, value, header string }

func changeEvent(op, before, after string, n int) message {
	const row = `"type":"struct","optional":true,"fields":[{"field":"id","type":"int32"},{"field":"v",` +
		`"type":"string","optional":true}]`
	return message{value: fmt.Sprintf(`{"schema":{"type":"struct","name":"s.t.Envelope","fields":[{"field":"before",`+
		row+`},{"field":"after",`+row+`},`+
		`{"field":"source","type":"struct","fields":[{"field":"table","type":"string"},{"field":"lsn","type":"int64"},`+
		`{"field":"ts_ms","type":"int64"}]},`+
		`{"field":"op","type":"string"},{"field":"ts_ms","type":"int64"}]},`+
		`"payload":{"before":%s,"after":%s,"source":{"table":"t","lsn":%d,"ts_ms":%d},"op":%q,"ts_ms":%d}}`, before, after,
		n, 10+n, op, 20+n)}
}

var changeEvents = []message{
	changeEvent("c", "null", `{"id":1,"v":"a"}`, 1), changeEvent("u", `{"id":2,"v":"b"}`, `{"id":2,"v":"c"}`, 2),
	changeEvent("d", `{"id":3,"v":"d"}`, "null", 3), {key: "3"}, changeEvent("t", "null", "null", 4),
	changeEvent("r", "null", `{"id":5,"v":null}`, 5),
}

// The rows hold the values that the transforms of Kafka 4.1 and Debezium 3.2 give for these messages.
var transformCases = []struct {
	name, columns string
	config        []string
	messages      []message
	rows          []string
}{
	{
		name: "ReplaceField",
		config: []string{
			"transforms", "a",
			"transforms.a.type", smt + "ReplaceField$Value", "transforms.a.exclude", "secret",
			"transforms.a.renames", "a:b, b:a,user name:user",
		},
		columns:  "id Int32, a String, b String, secret String, user String",
		messages: []message{{value: `{"id":1,"a":"x","b":"y","secret":"s","user name":"n"}`}, {value: `{"id":2,"a":null}`}},
		rows:     []string{"1|y|x||n", "2||||"},
	},
	{
		name: "ReplaceField with include",
		config: []string{
			"transforms", "a",
			"transforms.a.type", smt + "ReplaceField$Value", "transforms.a.renames", "a:c", "transforms.a.include", "id,a",
		},
		columns:  "id Int32, a String, b String, c String",
		messages: []message{{value: `{"id":1,"a":"x","b":"y"}`}},
		rows:     []string{"1|||x"},
	},
	{
		name: "InsertField",
		config: []string{
			"transforms", "a",
			"transforms.a.type", smt + "InsertField$Value", "transforms.a.topic.field", "top",
			"transforms.a.partition.field", "part!",
			"transforms.a.offset.field", "off?", "transforms.a.timestamp.field", "at", "transforms.a.static.field", "origin",
			"transforms.a.static.value", `web "shop"`,
		},
		columns:  "id Int32, top String, part Int32, off Int64, at DateTime64(3, 'UTC'), origin String, _timestamp Int64",
		messages: []message{{value: `{"id":1,"origin":"old","_timestamp":7}`}, {value: `{"id":2}`}},
		rows: []string{
			`1|TOPIC|0|0|2023-11-14 22:13:20.123|web "shop"|7`, `2|TOPIC|0|1|2023-11-14 22:13:20.123|web "shop"|0`,
		},
	},
	{
		name: "ExtractField",
		config: []string{
			"transforms", "a,b",
			"transforms.a.type", smt + "ExtractField$Value", "transforms.a.field", "a.b",
			"transforms.b.type", smt + "ExtractField$Value", "transforms.b.field", "c.`d.e`",
			"transforms.b.field.syntax.version", "V2",
		},
		columns: "id Int32",
		messages: []message{
			{value: `{"id":9,"a.b":{"c":{"d.e":{"id":1}}}}`}, {value: `{"id":8}`},
			{value: `{"a.b":{"c":{"d.e":"{\"id\": 2}"}}}`},
		},
		rows: []string{"1", "2"},
	},
	{
		name: "HoistField of text",
		config: []string{
			"value.converter", "org.apache.kafka.connect.storage.StringConverter",
			"transforms", "a,b",
			"transforms.a.type", smt + "HoistField$Value", "transforms.a.field", "line",
			"transforms.b.type", smt + "InsertField$Value", "transforms.b.offset.field", "id",
		},
		columns:  "id Int32, line String, other String",
		messages: []message{{value: "not JSON"}, {value: `{"id": 7}`}},
		rows:     []string{"0|not JSON|", `1|{"id": 7}|`},
	},
	{
		name: "HoistField and Flatten",
		config: []string{
			"transforms", "a,b",
			"transforms.a.type", smt + "HoistField$Value", "transforms.a.field", "m",
			"transforms.b.type", smt + "Flatten$Value", "transforms.b.delimiter", "_",
		},
		columns:  "m_id Int32, m_a_b_c Int32, m_a_tags Array(String), m_a_none Nullable(Int32)",
		messages: []message{{value: `{"id":1,"a":{"b":{"c":5},"tags":["x"],"none":null,"empty":{}}}`}},
		rows:     []string{`1|5|['x']|\N`},
	},
	{
		name: "Cast",
		config: []string{
			"transforms", "a",
			"transforms.a.type", smt + "Cast$Value", "transforms.a.spec", "n:int32,s:string,b:boolean,f:float32,absent:int8",
		},
		columns: "id Int32, n Int32, s String, b Bool, f Float64",
		messages: []message{
			{value: `{"id":1,"n":-7.9,"s":1.50,"b":"TRUE","f":0.1}`},
			{value: `{"id":2,"n":"12","s":12345678.0,"b":0.5,"f":"2"}`},
			{value: `{"id":3,"n":true,"s":7,"b":2,"f":null}`},
			{value: `{"id":4,"n":1e3,"s":false,"b":"yes","f":true}`},
		},
		rows: []string{
			"1|-7|1.5|true|0.10000000149011612", "2|12|1.2345678E7|false|2", "3|1|7|true|0", "4|1000|false|false|1",
		},
	},
	{
		name: "Cast with a schema",
		config: []string{
			"value.converter.schemas.enable", "true",
			"transforms", "a",
			"transforms.a.type", smt + "Cast$Value", "transforms.a.spec", "price:string,at:int64,day:string,when:string",
		},
		columns: "id Int32, price String, at Int64, day String, `when` String",
		messages: []message{
			{value: `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32","optional":true},{"field":"price",` +
				`"type":"bytes","optional":true,` +
				`"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},{"field":"at","type":"int64",` +
				`"optional":true,` +
				`"name":"org.apache.kafka.connect.data.Timestamp"},{"field":"day","type":"int32","optional":true,` +
				`"name":"org.apache.kafka.connect.data.Date"},{"field":"when","type":"int64","optional":true,` +
				`"name":"org.apache.kafka.connect.data.Timestamp"}]},` +
				`"payload":{"id":1,"price":"AJY=","at":1700000000123,"day":19675,"when":1700000000000}}`},
		},
		rows: []string{"1|1.50|1700000000123|2023-11-14|2023-11-14T22:13:20.000Z"},
	},
	{
		name: "TimestampConverter",
		config: []string{
			"transforms", "a,b,c,d,e,f",
			"transforms.a.type", smt + "TimestampConverter$Value", "transforms.a.field", "a",
			"transforms.a.target.type", "Timestamp",
			"transforms.a.format", "dd/MM/yyyy HH:mm:ss.SSS",
			"transforms.b.type", smt + "TimestampConverter$Value", "transforms.b.field", "b",
			"transforms.b.target.type", "string",
			"transforms.b.format", "yyyy-MM-dd'T'HH:mm:ss'Z'", "transforms.b.unix.precision", "seconds",
			"transforms.c.type", smt + "TimestampConverter$Value", "transforms.c.field", "c", "transforms.c.target.type", "unix",
			"transforms.c.format", "yyyy-MM-dd'T'HH:mm:ssXXX",
			"transforms.d.type", smt + "TimestampConverter$Value", "transforms.d.field", "d", "transforms.d.target.type", "Date",
			"transforms.e.type", smt + "TimestampConverter$Value", "transforms.e.field", "e",
			"transforms.e.target.type", "Timestamp",
			"transforms.e.unix.precision", "microseconds",
			"transforms.f.type", smt + "TimestampConverter$Value", "transforms.f.field", "f",
			"transforms.f.target.type", "Timestamp",
			"transforms.f.format", "yyyy-MM-dd'T'HH:mm:ss",
		},
		columns: "id Int32, a DateTime64(3, 'Asia/Tokyo'), b String, c Int64, d Date, e DateTime64(6, 'UTC'), " +
			"f DateTime64(3, 'UTC')",
		messages: []message{
			{value: `{"id":1,"a":"03/04/2024 10:00:00.250","b":1700000000,"c":"2023-11-14T23:13:20+01:00","d":1700000000123,` +
				`"e":1700000000123456,"f":"2024-01-02T03:04:05.678Z"}`},
		},
		rows: []string{"1|2024-04-03 19:00:00.250|2023-11-14T22:13:20Z|1700000000000|2023-11-14|2023-11-14 " +
			"22:13:20.123000|2024-01-02 03:04:05.000"},
	},
	{
		name: "Filter and predicates",
		config: []string{
			"transforms", "a,b,c,d",
			"transforms.a.type", smt + "Filter", "transforms.a.predicate", "tomb",
			"transforms.b.type", smt + "Filter", "transforms.b.predicate", "test",
			"transforms.c.type", smt + "Filter", "transforms.c.predicate", "any", "transforms.c.negate", "true",
			"transforms.d.type", smt + "InsertField$Value", "transforms.d.predicate", "vip", "transforms.d.static.field", "tier",
			"transforms.d.static.value", "gold",
			"predicates", "tomb,test,any,vip",
			"predicates.tomb.type", smt + "predicates.RecordIsTombstone",
			"predicates.test.type", smt + "predicates.HasHeaderKey", "predicates.test.name", "is-test",
			"predicates.vip.type", smt + "predicates.HasHeaderKey", "predicates.vip.name", "vip",
			"predicates.any.type", smt + "predicates.TopicNameMatches", "predicates.any.pattern", `\S+`,
		},
		columns: "id Int32, tier String",
		messages: []message{
			{value: `{"id":1}`}, {key: "1"}, {value: `{"id":2}`, header: "is-test"}, {value: `{"id":3}`, header: "vip"},
		},
		rows: []string{"1|", "3|gold"},
	},
	{
		name: "RegexRouter",
		config: []string{
			"transforms", "a,b,c,d,e",
			"transforms.a.type", smt + "RegexRouter", "transforms.a.regex", ".+", "transforms.a.replacement", "prod.t",
			"transforms.b.type", smt + "InsertField$Value", "transforms.b.topic.field", "top", "transforms.b.predicate", "p",
			"transforms.c.type", smt + "RegexRouter", "transforms.c.regex", "prod", "transforms.c.replacement", "partly",
			"transforms.d.type", smt + "RegexRouter", "transforms.d.regex", ".*", "transforms.d.replacement", "other",
			"transforms.d.predicate", "p", "transforms.d.negate", "true",
			"transforms.e.type", smt + "RegexRouter", "transforms.e.regex", `prod\.(.*)`, "transforms.e.replacement", "$1_raw",
			"predicates", "p",
			"predicates.p.type", smt + "predicates.TopicNameMatches", "predicates.p.pattern", `prod\..*`,
			"topic2TableMap", "t_raw=t",
		},
		columns:  "id Int32, top String",
		messages: []message{{value: `{"id":1}`}},
		rows:     []string{"1|prod.t"},
	},
	{
		name: "KeyToValue of text",
		config: []string{
			"transforms", "a",
			"transforms.a.type", "com.clickhouse.kafka.connect.transforms.KeyToValue",
		},
		columns:  "id Int32, _key String",
		messages: []message{{key: "k 1", value: `{"id":1}`}, {value: `{"id":2}`}},
		rows:     []string{"1|k 1", "2|"},
	},
	{
		name: "KeyToValue of JSON",
		config: []string{
			"key.converter", "org.apache.kafka.connect.json.JsonConverter",
			"transforms", "a,b,c",
			"transforms.a.type", "com.clickhouse.kafka.connect.transforms.KeyToValue", "transforms.a.field", "whole",
			"transforms.b.type", smt + "ExtractField$Key", "transforms.b.field", "n",
			"transforms.c.type", "com.clickhouse.kafka.connect.transforms.KeyToValue", "transforms.c.field", "n",
			"key.converter.schemas.enable", "false",
		},
		columns:  "id Int32, whole Tuple(n Int32), n Int32",
		messages: []message{{key: `{"n":5}`, value: `{"id":1}`}},
		rows:     []string{"1|(5)|5"},
	},
	{
		name: "ExtractNewRecordState",
		config: []string{
			"value.converter.schemas.enable", "true",
			"transforms", "a",
			"transforms.a.type", "io.debezium.transforms.ExtractNewRecordState",
		},
		columns:  "id Int32, v Nullable(String)",
		messages: changeEvents,
		rows:     []string{"1|a", "2|c", `5|\N`},
	},
	{
		name: "ExtractNewRecordState that rewrites deletes",
		config: []string{
			"value.converter.schemas.enable", "true",
			"transforms", "a,b",
			"transforms.a.type", "io.debezium.transforms.ExtractNewRecordState",
			"transforms.a.delete.tombstone.handling.mode", "rewrite",
			"transforms.a.add.fields", "op,table:tbl,lsn,ts_ms,source.ts_ms",
			"transforms.b.type", smt + "Cast$Value", "transforms.b.spec", "__deleted:boolean",
		},
		columns: "id Int32, v String, __deleted UInt8, __op String, __tbl String, __lsn Int64, __ts_ms Int64, " +
			"__source_ts_ms Int64",
		messages: changeEvents,
		rows:     []string{"1|a|0|c|t|1|21|11", "2|c|0|u|t|2|22|12", "3|d|1|d|t|3|23|13", "5||0|r|t|5|25|15"},
	},
}

func TestTransformsGiveConnectsRows(t *testing.T) {
	testbed.Slow(t)
	shared := newRig(t, "")
	for _, c := range transformCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := shared.sibling(t, "("+c.columns+") ENGINE MergeTree ORDER BY () "+chtest.Window).useSinkConfig()
			for _, m := range c.messages {
				record := &kgo.Record{
					Topic: r.topic, Timestamp: time.UnixMilli(1700000000123), Key: orNull(m.key), Value: orNull(m.value),
				}
				if m.header != "" {
					record.Headers = []kgo.RecordHeader{{Key: m.header}}
				}
				r.kafka.SendRecords(t, record)
			}
			r.store(c.config...)
			r.checkFinalRows("SELECT * FROM t ORDER BY 1",
				strings.NewReplacer("|", "\t", "TOPIC", r.topic).Replace(strings.Join(c.rows, "\n")))
		})
	}
}

func orNull(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}
