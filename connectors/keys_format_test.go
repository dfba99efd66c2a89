package connectors_test

import (
	"fmt"
	"strings"
	"testing"

	ft "millrace/connectors/format/formattest"
)

func TestFormatKeysAreChecked(t *testing.T) {
	const two = `syntax = "proto3"; message A {} message B {}`
	for want, keys := range map[string]ft.Keys{
		"schema.registry.url: is required for Avro":     {"format": "avro"},
		"schema.registry.url: is required for Protobuf": {"format": "protobuf"},
		"schema.registry.url: give the registry's":      {"schema.registry.url": "ftp://me:s3cret@registry"},
		"schema.registry.url: http://registry would": {
			"schema.registry.url": "me:s3cret@registry", "schema.registry.tls.server.name": "r",
		},
		"schema.registry.user: is required": {"schema.registry.password": "s3cret"},
		"format.schema: is required":        {"format": "avro", "format.framing": "raw"},
		"format.schema: with format.framing=container": {
			"format": "avro", "format.framing": "container", "format.schema": `"int"`,
		},
		"format.schema: schema:1:1":                     {"format": "protobuf", "format.schema": `"int"`},
		"format.schema: is for format avro or protobuf": {"format.schema": `"int"`},
		"format.message: name the message":              {"format": "protobuf", "format.schema": two},
		"format.framing: is for format avro, not":       {"format": "protobuf", "format.framing": "container"},
		"format.columns: name the cells":                {"format": "csv"},
		`format.columns: "a" is there twice`:            {"format": "csv", "format.columns": "a, b, a"},
		`format.delimiter: "||" is not`:                 {"format": "csv", "format.header": "true", "format.delimiter": "||"},
		"format.header: is for format csv or tsv":       {"format.header": "true"},
		"envelope: Debezium's events are":               {"format": "raw", "envelope": "debezium"},
		"table.create: a table for Debezium":            {"envelope": "debezium", "table.create": "true"},
	} {
		_, err := ft.Parse(keys)
		if got := fmt.Sprint(err); !strings.Contains(got, "\n"+want) || strings.Contains(got, "s3cret") {
			t.Errorf("%v: got %s, want %s", keys, got, want)
		}
	}
}

func TestOnlyKeysThatDecideRowsAreFrozen(t *testing.T) {
	config, err := ft.Parse(ft.Keys{
		"format": "csv", "format.columns": "a", "format.delimiter": "\t", "schema.registry.url": "registry",
	})
	frozen := config.RowKeys()
	if err != nil || frozen["format.delimiter"] != "\t" || frozen["format.columns"] != "a" ||
		frozen["schema.registry.url"] != "" {
		t.Errorf("got %v, %v", frozen, err)
	}
}
