package connectors

import (
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format/formats"
	"millrace/internal/dbname"
)

func mappingKeys() []Key {
	return group("Mapping", []Key{
		{
			Name: "clickhouse.table", Type: String, Default: "{topic}", DecidesRows: true,
			Doc: "The name of the table to load. It may contain the placeholders `{topic}`, `{header.NAME}`, " +
				"`{field.PATH}`, `{key}`, `{key.PATH}` and `{timestamp:LAYOUT}`. A dot is part of the table's name, and " +
				"does not choose a database.",
			set: setText(func(c *Config) *string { return &c.Mapping.Table }),
		},
		{
			Name: "clickhouse.table.map", Type: List, DecidesRows: true,
			Doc: "The tables of particular topics, which override `clickhouse.table`. Write `topic=table` or " +
				"`topic=database.table`, separated by commas.",
			set: setTableMap,
		},
		{
			Name: "topic.rename.*", Type: String, DecidesRows: true,
			Doc: "A rule that renames a topic before its table is chosen. `*` is the rule's place in the order: 1, 2 and " +
				"so on. Write a regular expression and its replacement, such as `prod\\.(.*) $1`, or the whole new " +
				"name with the placeholders of `clickhouse.table`.",
			set: setByNumber(func(c *Config) *map[int]string { return &c.Mapping.Renames }),
		},
		{
			Name: "topic.split", Type: String, DecidesRows: true,
			Doc: "A separator in topic names. If a name contains it exactly once, the part before it is the database, " +
				"and the part after it chooses the table.",
			set: setText(func(c *Config) *string { return &c.Mapping.TopicSplit }),
		},
		{
			Name: "format", Type: String, Default: formats.JSON, DecidesRows: true,
			Doc: "The format of the messages' values, such as `json`, `avro`, `protobuf` or `csv`.",
			set: setText(func(c *Config) *string { return &c.Mapping.Format }),
		},
		{
			Name: "column.*.from", Type: String, DecidesRows: true,
			Doc: "Where the column named `*` gets its value, if not from the field of the same name. Write a path into " +
				"the message, such as `$.a.b[0]` or `$.a[:].b`, or a part of the Kafka record: `key`, `key.PATH`, " +
				"`header.NAME`, `headers`, `value`, `topic`, `partition`, `offset` or `timestamp`.",
			set: setByColumn(func(c *Config) *map[string]string { return &c.Mapping.From }),
		},
		{
			Name: "column.*.format", Type: String, DecidesRows: true,
			Doc: "How the messages write the times for the column named `*`. Give a layout such as `%d/%m/%Y %H:%M` or " +
				"`dd/MM/yyyy HH:mm`, or a unit: `epoch-s`, `epoch-ms`, `epoch-us` or `epoch-ns`.",
			set: setByColumn(func(c *Config) *map[string]string { return &c.Mapping.Layout }),
		},
		{
			Name: "column.*.overflow", Type: String, DecidesRows: true,
			Choices: []string{string(column.OverflowBad), string(column.OverflowClamp), string(column.OverflowNull)},
			Doc: "What to do with a time or a number that is out of range for the column named `*`. By default its " +
				"record is bad. `clamp` stores the nearest value that fits, `null` stores NULL, and both count how " +
				"often they do.",
			set: setByColumn(func(c *Config) *map[string]string { return &c.Mapping.Overflow }),
		},
		{
			Name: "filter", Type: String, DecidesRows: true,
			Doc: "A condition that a row must meet to be loaded, such as `type == \"purchase\"`. Other rows are dropped " +
				"and counted.",
			set: setText(func(c *Config) *string { return &c.Mapping.Filter }),
		},
		{
			Name: "reshape.*.if", Type: String, DecidesRows: true,
			Doc: "A condition that a row must meet for the `reshape` key of the same number to apply to it. It has the " +
				"syntax of `filter`.",
			set: setByNumber(func(c *Config) *map[int]string { return &c.Mapping.ReshapeIf }),
		},
		{
			Name: "reshape.*", Type: String, DecidesRows: true,
			Doc: "A change to each row before its fields are matched to columns, such as `rename user_id uid` or " +
				"`flatten _`. `*` is the change's place in the order: 1, 2 and so on.",
			set: setByNumber(func(c *Config) *map[int]string { return &c.Mapping.Reshape }),
		},
		{
			Name: "record.columns", Type: String, Default: "fill", DecidesRows: true,
			Choices: []string{"fill", "plain"},
			Doc: "How columns with names such as `_offset` and `_timestamp` get their values: `fill` takes them from the " +
				"Kafka record, and `plain` from the message's field of the same name.",
			set: setIfChosen("plain", func(c *Config) *bool { return &c.Mapping.PlainNames }),
		},
		{
			Name: "fields.unknown", Type: String, Default: "ignore", DecidesRows: true,
			Choices: []string{"ignore", "reject"},
			Doc: "What to do with a message's field that no column takes: `ignore` counts it under its name, and " +
				"`reject` makes its record bad.",
			set: setIfChosen("reject", func(c *Config) *bool { return &c.Mapping.RejectUnknown }),
		},
		{
			Name: "table.create", Type: Boolean, Default: "false", DecidesRows: true,
			Doc: "Whether to create a table that does not exist, from the schema of the messages.",
			set: setBool(func(c *Config) *bool { return &c.Mapping.Create }),
		},
		{
			Name: "table.evolve", Type: Boolean, Default: "false", DecidesRows: true,
			Doc: "Whether to add a column to the table for each new field in the messages. A table may grow to 1,000 columns.",
			set: setBool(func(c *Config) *bool { return &c.Mapping.Evolve }),
		},
	})
}

func setTableMap(c *Config, v value) error {
	c.Mapping.TableMap = map[string]dbname.Table{}
	for _, pair := range v.list() {
		topic, table, _ := strings.Cut(pair, "=")
		topic = strings.TrimSpace(topic)
		name := dbname.Table{Database: c.ClickHouse.Database, Name: strings.TrimSpace(table)}
		if database, table, ok := strings.Cut(name.Name, "."); ok {
			name = dbname.Table{Database: database, Name: table}
		}
		if topic == "" || name.Database == "" || name.Name == "" {
			return fmt.Errorf("%q is not topic=table or topic=database.table", pair)
		}
		if _, twice := c.Mapping.TableMap[topic]; twice {
			return fmt.Errorf("topic %s has two tables; keep one", topic)
		}
		c.Mapping.TableMap[topic] = name
	}
	return nil
}
