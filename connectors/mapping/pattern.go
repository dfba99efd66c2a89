package mapping

import (
	"millrace/connectors/column"
)

// Pattern returns the table of a topic, or what is known of the tables that its messages choose.
func (m *Mapper) Pattern(topic string) column.TablePattern {
	if name, fixed := m.Target(topic); fixed {
		return column.TablePattern{Database: name.Database, Name: name.Name}
	}
	routed := m.Route(topic)
	first, last := len(m.route), 0
	for i := range m.route {
		if m.route[i : i+1].byMessage() {
			first = min(first, i)
			last = i
		}
	}
	// Segments that no message chooses cannot fail.
	prefix, _ := m.route[:first].appendName(nil, routed.Name, nil)
	suffix, _ := m.route[last+1:].appendName(nil, routed.Name, nil)
	return column.TablePattern{Database: routed.Database, Name: string(prefix), ByMessage: true, Suffix: string(suffix)}
}
