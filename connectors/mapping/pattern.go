package mapping

import (
	"strings"

	"millrace/connectors/column"
)

// anyText stands, in a name, for whatever a message gives. No topic or table has it in its name.
const anyText = "\x00"

// Pattern returns the table of a topic, or what is known of the tables that its messages choose.
func (m *Mapper) Pattern(topic string) column.TablePattern {
	if name, fixed := m.Target(topic); fixed {
		return column.TablePattern{Database: name.Database, Name: name.Name}
	}
	// Without a message, nothing can fail.
	renamed, _ := m.renames.apply(topic, nil)
	routed := m.split(renamed)
	text, _ := m.route.appendName(nil, routed.Name, nil)
	name, database := string(text), m.Route(topic).Database
	if routed.Database != database || strings.Contains(renamed, anyText) && len(m.options.TableMap) > 0 {
		name = anyText
	}
	prefix, _, _ := strings.Cut(name, anyText)
	return column.TablePattern{Database: database, Name: prefix, ByMessage: true, Suffix: name[strings.LastIndex(name, anyText)+1:]}
}
