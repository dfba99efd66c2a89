package mapping

import (
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// route finds the target of the row that is in scope.
func (s *Sheet) route() (*target, error) {
	topic := s.rec.Partition.Topic
	t := s.byTopic[topic]
	if t == nil {
		if routed, ok := s.routed[topic]; ok {
			return s.routeByMessage(routed)
		}
		name, fixed := s.mapper.Target(topic)
		if !fixed {
			s.routed[topic] = s.mapper.Route(topic)
			return s.routeByMessage(s.routed[topic])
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

func (s *Sheet) routeByMessage(routed column.TableName) (*target, error) {
	var err error
	if s.name, err = s.mapper.route.appendName(s.name[:0], routed.Name, &s.scope); err != nil {
		return nil, err
	}
	name := column.TableName{Database: routed.Database, Name: format.View(s.name)}
	if t := s.byName[name]; t != nil {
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
	return t, err
}

// open returns a table's target, and asks the Catalog if the sheet has none.
func (s *Sheet) open(name column.TableName) (*target, error) {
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
func (s *Sheet) adopt(name column.TableName, table *column.Table) (*target, error) {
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
	}
	s.targets, s.rows, s.byName[name] = append(s.targets, t), append(s.rows, t.rows), t
	return t, nil
}
