package connect_test

import (
	"strings"
	"testing"

	mt "millrace/connectors/migrate/migratetest"
)

func TestProtobufConverterOptions(t *testing.T) {
	base := official("value.converter", "io.confluent.connect.protobuf.ProtobufConverter",
		"value.converter.schema.registry.url", "http://127.0.0.1:8081")
	for _, c := range []struct {
		keys        []string
		oneofs      string
		keepWrapper bool
	}{
		{nil, "indexed", false},
		{[]string{"value.converter.generate.index.for.unions", "false"}, "named", false},
		{
			[]string{
				"value.converter.flatten.unions", "TRUE", "value.converter.generate.index.for.unions", "false",
			}, "flat", false,
		},
		{
			[]string{
				"value.converter.optional.for.nullables", "true", "value.converter.wrapper.for.raw.primitives", "false",
			}, "indexed", true,
		},
		{[]string{"format.oneof", "flat"}, "flat", false},
		{
			[]string{
				"value.converter", "io.confluent.connect.avro.AvroConverter", "value.converter.flatten.unions", "true",
			}, "", false,
		},
	} {
		got := mt.Parse(t, mt.Worker, mt.With(base, c.keys...)).Mapping
		if got.Oneofs != c.oneofs || got.KeepWrapper != c.keepWrapper {
			t.Errorf("%v: got oneofs %q and KeepWrapper %v", c.keys, got.Oneofs, got.KeepWrapper)
		}
	}
	_, problems := mt.Worker.Parse(mt.With(base, "value.converter.flatten.unions", "maybe"))
	if len(problems) != 1 || !strings.Contains(problems.Err().Error(), "flatten.unions") {
		t.Errorf("got %v", problems)
	}
}
