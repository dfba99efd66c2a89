package coordinator

import (
	"cmp"
	"slices"

	"millrace/internal/dbname"
)

// Feeder is a connector and one of its topics.
type Feeder struct{ Connector, Topic string }

func sortFeeders(feeders []Feeder) []Feeder {
	slices.SortFunc(feeders, func(a, b Feeder) int {
		return cmp.Or(cmp.Compare(a.Connector, b.Connector), cmp.Compare(a.Topic, b.Topic))
	})
	return slices.Compact(feeders)
}

// OtherFeeders returns every other connector or topic, existing or deleted, that loads into a table
// of a connector's topic or has done so. In doubt it includes one: a table of the same name counts
// unless both are known to be on different servers, and so does a connector that has no feeds recorded.
//
// A connector that handed the topic over is left out, since its rows have earlier offsets.
func (s *State) OtherFeeders(connector, topic string, table dbname.Table) []Feeder {
	pattern := TablePattern{Database: table.Database, Name: table.Name}
	ours := &Destination{TablePattern: pattern}
	own, recorded := s.Feeds[connector].Current(topic)
	if recorded && own.Target.meets(pattern) {
		ours = &Destination{TablePattern: pattern, Server: own.Target.Server, Tables: own.Target.Tables}
	}
	oursByMessage := recorded && own.Target.ByMessage
	var feeders []Feeder
	for name, feeds := range s.Feeds {
		for _, list := range feeds {
			for _, f := range list {
				sameTopic := f.Topic == topic && (!recorded || f.SameTopic(own))
				if sameTopic && (name == connector || f.TakenBy != "") {
					continue
				}
				// If messages choose the table, a destination lists the ids of all that they may choose.
				// A shared id then says nothing about this table, so the name must match too.
				nameMustMatch := f.Target.ByMessage || oursByMessage
				if nameMustMatch && !f.Target.meets(pattern) {
					continue
				}
				if ours.Meets(f.Target) {
					feeders = append(feeders, Feeder{name, f.Topic})
				}
			}
		}
	}
	for name := range s.Connectors {
		if _, recorded := s.Feeds[name]; !recorded {
			for _, p := range s.Ledgers[name].Active {
				if name != connector || p.Topic != topic {
					feeders = append(feeders, Feeder{name, p.Topic})
				}
			}
		}
	}
	return sortFeeders(feeders)
}

// Overlaps returns the other connectors that load one of a connector's topics into its table now,
// though neither config allows that.
func (s *State) Overlaps(connector string) []Feeder {
	var feeders []Feeder
	for topic := range s.Feeds[connector] {
		own, ok := s.Feeds[connector].Current(topic)
		if !ok || own.Allowed {
			continue
		}
		for name := range s.Connectors {
			other, ok := s.Feeds[name].Current(topic)
			if ok && name != connector && !other.Allowed && own.Overlaps(other) {
				feeders = append(feeders, Feeder{name, topic})
			}
		}
	}
	return sortFeeders(feeders)
}
