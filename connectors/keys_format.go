package connectors

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"millrace/connectors/format/csv"
	"millrace/connectors/format/formats"
	"millrace/connectors/format/protobuf"
)

func formatKeys() []Key {
	return group("Format", []Key{
		{
			Name: "format.framing", Type: String, DecidesRows: true,
			Choices: []string{
				formats.FramingRaw, formats.FramingRegistry, formats.FramingLengthPrefixed, formats.FramingContainer,
				formats.FramingSingleObject, formats.FramingApicurio,
			},
			Doc: "How the Avro or Protobuf data is wrapped in each message. The default is `raw` if `format.schema` is " +
				"set, and otherwise `registry`.",
			set: setText(func(c *Config) *string { return &c.Mapping.Framing }),
		},
		{
			Name: "format.schema", Type: String, DecidesRows: true,
			Doc: "The Avro schema or the .proto file of the messages, as text or as `${file:NAME}`.",
			set: setText(func(c *Config) *string { return &c.Mapping.Schema }),
		},
		{
			Name: "format.message", Type: String, DecidesRows: true,
			Doc: "The name of the Protobuf message type to decode, if `format.schema` defines several.",
			set: setText(func(c *Config) *string { return &c.Mapping.Message }),
		},
		{
			Name: "format.oneof", Type: String, DecidesRows: true,
			Choices: []string{string(protobuf.FlatOneofs), string(protobuf.NamedOneofs), string(protobuf.IndexedOneofs)},
			Doc: "Where a row holds the member of a Protobuf `oneof body`. `flat`, the default, puts it among the row's " +
				"own fields, `named` inside a field `body`, and `indexed` inside a field `body_0`.",
			set: setText(func(c *Config) *string { return &c.Mapping.Oneofs }),
		},
		{
			Name: "format.wrapper", Type: String, Default: "open", DecidesRows: true,
			Choices: []string{"open", "keep"},
			Doc: "What to do when a whole message is of a Protobuf wrapper type, such as `StringValue`: `open` reads it " +
				"as the value inside, and `keep` as a row with the one field `value`.",
			set: setIfChosen("keep", func(c *Config) *bool { return &c.Mapping.KeepWrapper }),
		},
		{
			Name: "format.delimiter", Type: String, DecidesRows: true,
			Doc: "The character between the cells of a CSV or TSV line, or the word `tab`. If unset, it is taken from " +
				"the header line, or is a comma for `csv` and a tab for `tsv`.",
			set: setDelimiter,
		},
		{
			Name: "format.columns", Type: List, DecidesRows: true,
			Doc: "The names of the cells of a CSV or TSV line, in order. An empty name drops its cell, and `*` stands " +
				"for the table's columns.",
			set: setColumns,
		},
		{
			Name: "format.header", Type: Boolean, Default: "false", DecidesRows: true,
			Doc: "Whether each CSV or TSV message starts with a line that names its cells.",
			set: setBool(func(c *Config) *bool { return &c.Mapping.Header }),
		},
		{
			Name: "envelope", Type: String, DecidesRows: true,
			Choices: []string{formats.EnvelopeDebezium},
			Doc: "The envelope around each row. `debezium` turns Debezium's change events into rows with the extra " +
				"fields `_version` and `_deleted`.",
			set: setText(func(c *Config) *string { return &c.Mapping.Envelope }),
		},
		{
			Name: "envelope.placeholders", Type: String, Default: "reject", DecidesRows: true,
			Choices: []string{"reject", "keep"},
			Doc: "What to do with the placeholder that Debezium sends for a large value that has not changed: `reject` " +
				"makes its record bad, and `keep` loads it as if it were data.",
			set: setIfChosen("keep", func(c *Config) *bool { return &c.Mapping.KeepPlaceholders }),
		},
	})
}

func setDelimiter(c *Config, v value) error {
	if v.text == `\t` || strings.EqualFold(v.text, "tab") {
		v.text = "\t"
	}
	if len(v.text) != 1 || v.text[0] >= utf8.RuneSelf || strings.ContainsAny(v.text, "\x00\r\n\"\\") {
		return fmt.Errorf("%q is not `tab` or one ASCII character other than a quote, a backslash or a line break", v.text)
	}
	c.Mapping.Delimiter = v.text[0]
	return nil
}

func setColumns(c *Config, v value) (err error) {
	c.Mapping.Columns, err = csv.ParseColumns(v.text)
	return err
}
