package mapping

import (
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/internal/dbname"
)

// choices is a topic whose messages choose their tables, with those that they have chosen by name.
type choices struct {
	topic   string
	route   dbname.Table
	targets map[string]*target
	// renamed is set when its messages rename it too.
	renamed bool
}

// route finds the target of the row that is in scope.
func (s *RowWriter) route() (*target, error) {
	topic := s.rec.Partition.Topic
	if s.choosing != nil && s.choosing.topic == topic {
		return s.routeByMessage()
	}
	t := s.byTopic[topic]
	if t == nil {
		if s.choosing = s.routed[topic]; s.choosing != nil {
			return s.routeByMessage()
		}
		name, fixed := s.mapper.Target(topic)
		if !fixed {
			s.choosing = &choices{topic, s.mapper.Route(topic), map[string]*target{}, s.mapper.renames.byMessage(topic)}
			s.routed[topic] = s.choosing
			return s.routeByMessage()
		}
		var err error
		if t, err = s.open(name); err != nil {
			return nil, err
		}
		s.byTopic[topic] = t
	}
	s.topic, s.current = topic, t
	return t, nil
}

// forgetRoutes has each topic find its targets again.
func (s *RowWriter) forgetRoutes() {
	clear(s.byTopic)
	clear(s.routed)
	s.current, s.choosing = nil, nil
}

// chooseName sets name to the table that the row in scope asks for.
func (s *RowWriter) chooseName() (err error) {
	m, routed := s.mapper, s.choosing.route
	if s.choosing.renamed {
		topic, err := m.renames.apply(s.choosing.topic, s)
		if err != nil {
			return err
		}
		routed = m.split(topic)
		table, mapped := m.options.TableMap[routed.Name]
		if mapped && table.Database != m.options.Database {
			routed.Database = table.Database
		}
		if own := s.choosing.route.Database; routed.Database != own {
			return fault.Badf("it asks for database %.80q, but a message can choose only among the tables of %s", routed.Database, own)
		}
		if mapped {
			s.name = append(s.name[:0], table.Name...)
			return nil
		}
	}
	s.name, err = m.route.appendName(s.name[:0], routed.Name, s)
	return err
}

func (s *RowWriter) routeByMessage() (*target, error) {
	if err := s.chooseName(); err != nil {
		return nil, err
	}
	name := dbname.Table{Database: s.choosing.route.Database, Name: format.View(s.name)}
	if t := s.choosing.targets[name.Name]; t != nil {
		return t, nil
	}
	// The tables that hold a materialized view's rows are not the user's to fill.
	if !plausibleName(s.name) || strings.HasPrefix(name.Name, ".inner") {
		return nil, fault.Badf("it asks for table %.80q, which is not a usable name", name.Name)
	}
	name.Name = strings.Clone(name.Name)
	t, err := s.open(name)
	if errors.Is(err, column.ErrNoTable) && !s.mapper.options.Create {
		return nil, &fault.Error{Kind: fault.BadRecord, Table: name.String(),
			Err: fmt.Errorf("it asks for table %q, which database %s lacks; create it, or correct the message", name.Name, name.Database)}
	}
	if err == nil {
		s.choosing.targets[name.Name] = t
	}
	return t, err
}

// open returns a table's target, and asks the Catalog if the sheet has none.
func (s *RowWriter) open(name dbname.Table) (*target, error) {
	if t := s.byName[name]; t != nil {
		return t, nil
	}
	table, err := s.catalog.Table(s.ctx, name)
	if errors.Is(err, column.ErrNoTable) && s.mapper.options.Create {
		table, err = s.create(name)
	}
	if err == nil {
		err = s.mapper.admit(name)
	}
	if err != nil {
		return nil, err
	}
	return s.adopt(name, table)
}

// adopt makes a table the one that its name stands for.
func (s *RowWriter) adopt(name dbname.Table, table *column.Table) (*target, error) {
	p := s.mapper.plan(table)
	if p.problem != nil {
		return nil, p.problem
	}
	t := s.idle[table]
	if delete(s.idle, table); t == nil {
		t = &target{plan: p, root: matcher{node: p.row, covered: p.keepsAll}}
		if f := s.mapper.joined; f != nil {
			t.rows, t.framer = p.schema.NewJoined(f.Name), f.NewFramer(table, p.schema)
		} else {
			t.rows = p.schema.NewRows()
		}
		if err := s.watch(t); err != nil {
			return nil, err
		}
	}
	s.targets, s.rows, s.byName[name] = append(s.targets, t), append(s.rows, t.rows), t
	return t, nil
}
