package mapping

import (
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/transform"
	"millrace/internal/dbname"
)

// This file has what the config alone says about a topic's tables. route_rows.go routes each row.

// Route returns the database of a topic, and the name by which {topic} and clickhouse.table.map know it, unless
// its messages rename it.
func (m *Mapper) Route(topic string) dbname.Table { return m.splitTopic(m.renames.Apply(topic)) }

// splitTopic takes a database from a topic's name, if the config asks for that and the name has one.
func (m *Mapper) splitTopic(topic string) dbname.Table {
	if m.options.TopicSplit != "" {
		if parts := strings.Split(topic, m.options.TopicSplit); len(parts) == 2 {
			return dbname.Table{Database: parts[0], Name: parts[1]}
		}
	}
	return dbname.Table{Database: m.options.Database, Name: topic}
}

// Target returns the table of a topic, or false when each message chooses its own.
func (m *Mapper) Target(topic string) (dbname.Table, bool) {
	if m.renames.dependOnMessage(topic) {
		return dbname.Table{}, false
	}
	routed := m.Route(topic)
	if name, ok := m.options.TableMap[routed.Name]; ok {
		if name.Database == m.options.Database {
			name.Database = routed.Database
		}
		return name, true
	}
	if m.tableName.dependsOnMessage() {
		return dbname.Table{}, false
	}
	name, _ := m.tableName.appendName(nil, routed.Name, nil)
	return dbname.Table{Database: routed.Database, Name: string(name)}, true
}

// Pattern returns the table of a topic, or what is known of the tables that its messages choose.
func (m *Mapper) Pattern(topic string) column.TablePattern {
	if name, fixed := m.Target(topic); fixed {
		return column.TablePattern{Database: name.Database, Name: name.Name}
	}
	database := m.Route(topic).Database
	renamed, _ := m.renames.apply(topic, nil)
	routed := m.splitTopic(renamed)
	text, _ := m.tableName.appendName(nil, routed.Name, nil)
	name := string(text)
	mayBeMapped := strings.Contains(renamed, wildcard) && len(m.options.TableMap) > 0
	if routed.Database != database || mayBeMapped {
		name = wildcard
	}
	prefix, _, _ := strings.Cut(name, wildcard)
	suffix := name[strings.LastIndex(name, wildcard)+1:]
	return column.TablePattern{Database: database, Name: prefix, ByMessage: true, Suffix: suffix}
}

// RoutesByField reports whether a field of the row chooses the table: whether clickhouse.table or a topic.rename.N
// has {field.PATH} or {value.PATH}. Only then can the rows of one message go to different tables.
func (m *Mapper) RoutesByField() bool { return m.routesBy(transform.RowPath) }

func (m *Mapper) routesBy(part transform.Part) bool {
	return m.tableName.reads(part) || m.renames.read(part)
}
