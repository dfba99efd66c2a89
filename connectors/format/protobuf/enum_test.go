package protobuf_test

import (
	"testing"

	ft "millrace/connectors/format/formattest"
)

func TestAnEnumInAnotherLetterCase(t *testing.T) {
	l := ft.NewLoader(t, "e Enum8('red' = 3, 'green' = 5)", ft.Keys{"format": "protobuf",
		"format.schema": proto3 + `enum E { RED = 0; GREEN = 1; } message M { E e = 1; }`})
	l.Add(ft.Record(number(1, 1)))
	l.Want("SELECT e FROM t", "green")
}
