package connectors

import (
	"fmt"
	"strconv"
	"strings"

	"millrace/connectors/column"
	"millrace/internal/dbname"
)

func mappingKeys() []Key {
	return group("Mapping",
		Key{Name: "clickhouse.table", Type: String, Default: "{topic}", Frozen: true,
			Doc: "The table. It may use `{topic}`, `{header.NAME}`, `{field.PATH}`, `{key}`, `{key.PATH}` and `{timestamp:LAYOUT}`; a dot is part of the name.",
			set: text(func(c *Config) *string { return &c.Mapping.Table })},
		Key{Name: "clickhouse.table.map", Type: List, Frozen: true, set: setTableMap,
			Doc: "Tables for single topics: `topic=table,topic=database.table`."},
		Key{Name: "topic.rename.*", Type: String, Frozen: true, set: byNumber(func(c *Config) *map[int]string { return &c.Mapping.Renames }),
			Doc: "For `*` = 1, 2, ...: a pattern and its replacement, such as `prod\\.(.*) $1`, for the name by which a topic's table is chosen. " +
				"Or the whole new name, written as for `clickhouse.table`."},
		Key{Name: "topic.split", Type: String, Frozen: true, set: text(func(c *Config) *string { return &c.Mapping.TopicSplit }),
			Doc: "Text that, where a topic's name has it once, stands between a database and the rest."},
		Key{Name: "format", Type: String, Default: "json", Frozen: true, Doc: "The format of the messages.",
			set: text(func(c *Config) *string { return &c.Mapping.Format })},
		Key{Name: "column.*.from", Type: String, Frozen: true,
			Doc: "Where the column gets its value, if not from the field of its name: `$.a.b[0]`, `$.a[:].b`, `key`, `key.PATH`, " +
				"`header.NAME`, `headers`, `value`, `topic`, `partition`, `offset` or `timestamp`.",
			set: byColumn(func(c *Config) *map[string]string { return &c.Mapping.From })},
		Key{Name: "column.*.format", Type: String, Frozen: true,
			Doc: "How the column's times are written: a layout such as `%d/%m/%Y %H:%M` or `dd/MM/yyyy HH:mm`, or `epoch-s`, `epoch-ms`, `epoch-us` or `epoch-ns`.",
			set: byColumn(func(c *Config) *map[string]string { return &c.Mapping.Layout })},
		Key{Name: "column.*.overflow", Type: String, Frozen: true,
			Choices: []string{string(column.OverflowBad), string(column.OverflowClamp), string(column.OverflowNull)},
			Doc: "What becomes of a time or a number outside the column's range: a bad record, which is the default, " +
				"the nearest value that fits, or `null`. The last two are counted.",
			set: byColumn(func(c *Config) *map[string]string { return &c.Mapping.Overflow })},
		Key{Name: "filter", Type: String, Frozen: true,
			Doc: "A condition such as `type == \"purchase\"`. Rows for which it is false are dropped and counted.",
			set: text(func(c *Config) *string { return &c.Mapping.Filter })},
		Key{Name: "reshape.*.if", Type: String, Frozen: true, set: byNumber(func(c *Config) *map[int]string { return &c.Mapping.ReshapeIf }),
			Doc: "A condition, written as for `filter`, without which that change is not made."},
		Key{Name: "reshape.*", Type: String, Frozen: true, set: byNumber(func(c *Config) *map[int]string { return &c.Mapping.Reshape }),
			Doc: "For `*` = 1, 2, ...: a change to each row before its fields meet the columns, such as `rename user_id uid` or `flatten _`."},
		Key{Name: "record.columns", Type: String, Default: "fill", Choices: []string{"fill", "plain"}, Frozen: true,
			Doc: "Whether columns such as `_offset` and `_timestamp` are filled from the record, or take the field of their name.",
			set: is("plain", func(c *Config) *bool { return &c.Mapping.PlainNames })},
		Key{Name: "fields.unknown", Type: String, Default: "ignore", Choices: []string{"ignore", "reject"}, Frozen: true,
			Doc: "Whether a field that feeds no column is counted by name, or makes its record bad.",
			set: is("reject", func(c *Config) *bool { return &c.Mapping.RejectUnknown })},
		Key{Name: "table.create", Type: Boolean, Default: "false", Frozen: true, Doc: "Create a missing table from the messages' schema.",
			set: flag(func(c *Config) *bool { return &c.Mapping.Create })},
		Key{Name: "table.evolve", Type: Boolean, Default: "false", Frozen: true, Doc: "Add a column for each new field, up to 1,000 columns.",
			set: flag(func(c *Config) *bool { return &c.Mapping.Evolve })},
	)
}

// byColumn builds the set function of a key whose * is a column's name.
func byColumn(field func(*Config) *map[string]string) func(*Config, value) error {
	return func(c *Config, v value) error {
		if *field(c) == nil {
			*field(c) = map[string]string{}
		}
		(*field(c))[v.star] = v.text
		return nil
	}
}

// byNumber builds the set function of a key whose * is its place in a list.
func byNumber(field func(*Config) *map[int]string) func(*Config, value) error {
	return func(c *Config, v value) error {
		n, err := strconv.Atoi(v.star)
		if err != nil || n < 1 || strconv.Itoa(n) != v.star {
			return fmt.Errorf("%q in the key's name is not 1, 2 or a later number", v.star)
		}
		if *field(c) == nil {
			*field(c) = map[int]string{}
		}
		(*field(c))[n] = v.text
		return nil
	}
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
