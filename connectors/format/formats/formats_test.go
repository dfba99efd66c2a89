package formats_test

import (
	"testing"

	"millrace/connectors/format/formats"
)

func TestEveryFormatInTheTableCanBeBuilt(t *testing.T) {
	required := map[string]formats.Options{
		formats.Avro:     {Schema: `"int"`},
		formats.Protobuf: {Schema: `syntax = "proto3"; message T { int32 id = 1; }`},
		formats.CSV:      {Header: true},
		formats.TSV:      {Header: true},
	}
	for _, name := range formats.Names() {
		config := formats.Config{Format: name, Options: required[name]}
		if built, err := formats.New(config); err != nil || built.Value == nil || built.Key == nil {
			t.Errorf("%s: got %+v, %v", name, built, err)
		}
		info, _ := formats.Lookup(name)
		config.Envelope = formats.EnvelopeDebezium
		if _, err := formats.New(config); (err == nil) != info.CanHoldDebezium {
			t.Errorf("%s with an envelope: got %v", name, err)
		}
	}
}

func TestErrorsListTheFormatsOfTheTable(t *testing.T) {
	for want, config := range map[string]formats.Config{
		`format: "jsn" is not one of json, connect-json, avro, protobuf, csv, tsv, raw or clickhouse:<Format>`: {
			Format: "jsn",
		},
		"envelope: Debezium's events are json, connect-json, avro or protobuf, not raw": {
			Format: formats.Raw, Envelope: formats.EnvelopeDebezium,
		},
		"format.header: is for format csv or tsv, not clickhouse:CSV; drop it": {
			Format: "clickhouse:CSV", Options: formats.Options{Header: true},
		},
	} {
		if _, err := formats.New(config); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhichFormatsAcceptJSONLines(t *testing.T) {
	for name, want := range map[string]bool{
		"json": true, "connect-json": true, "clickhouse:JSONEachRow": true,
		"raw": false, "clickhouse:CSV": false, "jsn": false,
	} {
		if info, _ := formats.Lookup(name); info.AcceptsJSONLines != want {
			t.Errorf("%s: got %t", name, info.AcceptsJSONLines)
		}
	}
}
