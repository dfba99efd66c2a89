package connectjson_test

import (
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/connectjson"
	ft "millrace/connectors/format/formattest"
)

const (
	price = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal",` +
		`"parameters":{"scale":"2","connect.decimal.precision":"9"}`
	day    = `"type":"int32","name":"org.apache.kafka.connect.data.Date"`
	schema = `{"type":"struct","fields":[{"field":"id","type":"int16"},{"field":"price",` + price + `},{"field":"day",` +
		day + `,"optional":true},` +
		`{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},{"field":"blob","type":"bytes"},` +
		`{"field":"history","type":"map","keys":{` + day + `},"values":{"type":"array","items":{` + price + `}}},` +
		`{"field":"any","type":"struct","name":"io.debezium.data.VariableScaleDecimal"}]}`
	payload = `{"id":1,"price":"B88=","day":-3186,"at":1000,"blob":"aGk=",` +
		`"history":[[1,["/2o="]]],"any":{"scale":3,"value":"B88="}}`
	plain = `{"type":"struct","fields":[{"field":"id","type":"int32"}]}`
)

func message(schema, payload string) string {
	return `{"schema":` + schema + `,"payload":` + payload + `}`
}

func TestLogicalTypes(t *testing.T) {
	l := ft.NewLoader(t, "", ft.Keys{"format": "connect-json", "table.create": "true"})
	l.Add(ft.Record(message(schema, payload)), ft.Record(message(schema, payload)))
	l.Add(ft.Record("{\n \"payload\": "+payload+",\n \"schema\": "+schema+"\n}"),
		ft.Record(ft.Framed(1, message(schema, payload))))
	l.Refuse(ft.Record(message(schema, `{"price":"1.5"}`)), `field "price"`, "base64")
	l.WantColumns("id Int16", "price Decimal(9, 2)", "day Nullable(Date32)", "at DateTime64(3, 'UTC')", "blob String",
		"history Map(Date32, Array(Decimal(9, 2)))", "any String")
	l.Want("SELECT count(), * FROM t GROUP BY ALL",
		"4 1 19.99 1961-04-12 1970-01-01 00:00:01.000 hi {'1970-01-02':[-1.5]} 1.999")
}

func TestMessages(t *testing.T) {
	d := connectjson.Format{}.NewDecoder()
	for range 2 { // the second time, the schemas are known
		ft.WantRows(t, d, ft.Record(message(schema, `{"price":19.99,"day":null}`)), `{"price":19.99,"day":null}`)
		ft.WantRows(t, d, ft.Record(message(plain, `{"id":1}`)), `{"id":1}`)
		ft.WantRows(t, d, ft.Record(message(plain, `{"id":1}`)+"\n"+message(plain, `{"id":2}`)), `{"id":1} {"id":2}`)
		ft.WantRows(t, d, ft.Record(message(plain, `null`)), ``)
		ft.WantRows(t, d, ft.Record(message(`null`, `{"id":1}`)), `{"id":1}`)
		ft.WantFault(t, d, ft.Record(message(plain, `{"id":`)), fault.BadRecord, "malformed JSON at byte")
		ft.WantFault(t, d, ft.Record(`{"id":1}`), fault.BadRecord, "format=json")
	}
}

func FuzzDecode(f *testing.F) {
	ft.Fuzz(f, []format.Format{connectjson.Format{}, connectjson.Format{Optional: true, Within: "history"}},
		[]byte(message(schema, payload)), []byte(message(plain, `{"id":1}`)))
}
