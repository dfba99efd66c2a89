package connectors

import (
	"fmt"
	"strings"

	"millrace/connectors/column"
)

func mappingKeys() []Key {
	return group("Mapping",
		Key{Name: "clickhouse.table", Type: String, Default: "{topic}", Frozen: true,
			Doc: "The table. It may use `{topic}`, `{header.NAME}` and `{field.PATH}`; a dot is part of the name.",
			set: text(func(c *Config) *string { return &c.Mapping.Table })},
		Key{Name: "clickhouse.table.map", Type: List, Frozen: true, set: setTableMap,
			Doc: "Tables for single topics: `topic=table,topic=database.table`."},
		Key{Name: "format", Type: String, Default: "json", Frozen: true, Doc: "The format of the messages.",
			set: text(func(c *Config) *string { return &c.Mapping.Format })},
	)
}

func setTableMap(c *Config, v value) error {
	c.Mapping.TableMap = map[string]column.TableName{}
	for _, pair := range v.list() {
		topic, table, _ := strings.Cut(pair, "=")
		topic = strings.TrimSpace(topic)
		name := column.TableName{Database: c.ClickHouse.Database, Name: strings.TrimSpace(table)}
		if database, table, ok := strings.Cut(name.Name, "."); ok {
			name = column.TableName{Database: database, Name: table}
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
