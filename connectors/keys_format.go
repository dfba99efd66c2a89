package connectors

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/connectors/format/csv"
	"millrace/connectors/format/protobuf"
	"millrace/connectors/mapping"
)

const registryURL = "schema.registry.url"

func formatKeys() []Key {
	return slices.Concat(group("Format",
		Key{Name: "format.framing", Type: String, Frozen: true,
			Choices: []string{
				mapping.FramingRaw, mapping.FramingRegistry, mapping.FramingLengthPrefixed, mapping.FramingContainer,
				mapping.FramingSingleObject, mapping.FramingApicurio,
			},
			Doc: "How Avro or Protobuf lies in a message. The default is `raw` with `format.schema`, and `registry` without.",
			set: text(func(c *Config) *string { return &c.Mapping.Framing })},
		Key{Name: "format.schema", Type: String, Frozen: true, Doc: "The text of an Avro schema or a .proto file, or `${file:NAME}`.",
			set: text(func(c *Config) *string { return &c.Mapping.Schema })},
		Key{Name: "format.message", Type: String, Frozen: true, Doc: "The Protobuf message, if `format.schema` has several.",
			set: text(func(c *Config) *string { return &c.Mapping.Message })},
		Key{Name: "format.oneof", Type: String, Frozen: true,
			Choices: []string{string(protobuf.FlatOneofs), string(protobuf.NamedOneofs), string(protobuf.IndexedOneofs)},
			Doc:     "Where a row has the member of a Protobuf `oneof body`: among its fields, which is the default, within `body`, or within `body_0`.",
			set:     text(func(c *Config) *string { return &c.Mapping.Oneofs })},
		Key{Name: "format.wrapper", Type: String, Default: "open", Frozen: true, Choices: []string{"open", "keep"},
			Doc: "`keep` makes a whole message of a Protobuf wrapper type, such as `StringValue`, a row with the field `value`.",
			set: is("keep", func(c *Config) *bool { return &c.Mapping.KeepWrapper })},
		Key{Name: "format.delimiter", Type: String, Frozen: true, set: setDelimiter,
			Doc: "The character between cells, or `tab`. The default is the header line's, or a comma for `csv` and a tab for `tsv`."},
		Key{Name: "format.columns", Type: List, Frozen: true, set: setColumns,
			Doc: "The names of a line's cells, in order. An empty name drops its cell. `*` stands for the table's columns."},
		Key{Name: "format.header", Type: Boolean, Default: "false", Frozen: true, Doc: "Each message starts with a line of names.",
			set: flag(func(c *Config) *bool { return &c.Mapping.Header })},
		Key{Name: "envelope", Type: String, Frozen: true, Choices: []string{mapping.EnvelopeDebezium},
			Doc: "`debezium` opens change events into rows with the fields `_version` and `_deleted`.",
			set: text(func(c *Config) *string { return &c.Mapping.Envelope })},
		Key{Name: "envelope.placeholders", Type: String, Default: "reject", Frozen: true, Choices: []string{"reject", "keep"},
			Doc: "`keep` passes Debezium's placeholder for an unchanged large value on as if it were data.",
			set: is("keep", func(c *Config) *bool { return &c.Mapping.KeepPlaceholders })},
	), group("Schema registry", slices.Concat([]Key{
		{Name: registryURL, Type: List, set: setRegistryURLs,
			Doc: "One or more addresses of a Confluent-compatible registry, each with its path if it has one."},
		{Name: "schema.registry.user", Type: String, Doc: "The user or API key to log in as.",
			set: text(func(c *Config) *string { return &c.Mapping.Registry.User })},
		{Name: "schema.registry.password", Type: Password, SentTo: registryURL, Doc: "The user's password or API secret.",
			set: text(func(c *Config) *string { return &c.Mapping.Registry.Password })},
		{Name: "schema.registry.token", Type: Password, SentTo: registryURL, Doc: "A bearer token, in place of user and password.",
			set: text(func(c *Config) *string { return &c.Mapping.Registry.Token })},
	}, tlsKeys("schema.registry.tls", registryURL, func(c *Config) *tlsValues { return &c.registryTLS }))...))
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

// setRegistryURLs quotes no address in its errors, since one may hold a password.
func setRegistryURLs(c *Config, v value) error {
	registry := &c.Mapping.Registry
	for _, address := range v.list() {
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || u.RawQuery != "" || !slices.Contains([]string{"http", "https"}, u.Scheme) {
			return errors.New("give the registry's address without parameters, such as http://localhost:8081 or https://host/path")
		}
		if u.User != nil { // the keys for the login come later, and win
			registry.User = u.User.Username()
			registry.Password, _ = u.User.Password()
			u.User = nil
		}
		registry.URLs = append(registry.URLs, strings.TrimSuffix(u.String(), "/"))
	}
	return nil
}

func (c *Config) finishFormat(problems *Problems) {
	registry := &c.Mapping.Registry
	registry.TLS = c.registryTLS.config("schema.registry.tls", problems)
	if i := slices.IndexFunc(registry.URLs, func(u string) bool { return strings.HasPrefix(u, "http://") }); i >= 0 && registry.TLS != nil {
		problems.add(registryURL, fmt.Errorf("%s would not use the schema.registry.tls keys; write https://", registry.URLs[i]))
	}
	switch {
	case registry.Token != "" && registry.User != "":
		problems.add("schema.registry.token", errors.New("give either a token or a user, not both"))
	case registry.Password != "" && registry.User == "":
		problems.add("schema.registry.user", errors.New("is required with schema.registry.password"))
	}
}
