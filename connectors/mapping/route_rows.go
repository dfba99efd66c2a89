package mapping

import (
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/mapping/infer"
	"millrace/internal/dbname"
)

// routeCache remembers where a RowWriter has sent rows, so that most rows need no lookup at all.
type routeCache struct {
	// fixed holds the target of each topic that has just one table. lastTarget caches the target of lastTopic.
	fixed      map[string]*target
	lastTopic  string
	lastTarget *target
	// dynamic holds the topics whose messages choose their tables. lastDynamic is the latest of them.
	dynamic     map[string]*dynamicRoute
	lastDynamic *dynamicRoute
	// name is a buffer for the name of the current row's table.
	name []byte
}

// dynamicRoute is a topic whose messages choose their tables.
type dynamicRoute struct {
	topic string
	// routed is what Mapper.Route returns for the topic.
	routed dbname.Table
	// renamedByMessage is set when its messages rename the topic too.
	renamedByMessage bool
	// targets holds the tables that its messages have chosen, by name.
	targets map[string]*target
}

func newRouteCache() routeCache {
	return routeCache{fixed: map[string]*target{}, dynamic: map[string]*dynamicRoute{}}
}

// reset makes each topic find its targets again.
func (c *routeCache) reset() {
	clear(c.fixed)
	clear(c.dynamic)
	c.lastTarget, c.lastDynamic = nil, nil
}

// route finds the target of the current row.
func (w *RowWriter) route() (*target, error) {
	routes := &w.routes
	topic := w.pipeline.Record.Partition.Topic
	if routes.lastDynamic != nil && routes.lastDynamic.topic == topic {
		return w.routeByMessage(routes.lastDynamic)
	}
	t := routes.fixed[topic]
	if t == nil {
		routes.lastDynamic = routes.dynamic[topic]
		if routes.lastDynamic != nil {
			return w.routeByMessage(routes.lastDynamic)
		}
		name, fixed := w.mapper.Target(topic)
		if !fixed {
			routes.lastDynamic = w.mapper.newDynamicRoute(topic)
			routes.dynamic[topic] = routes.lastDynamic
			return w.routeByMessage(routes.lastDynamic)
		}
		var err error
		if t, err = w.openTable(name); err != nil {
			return nil, err
		}
		routes.fixed[topic] = t
	}
	routes.lastTopic, routes.lastTarget = topic, t
	return t, nil
}

func (m *Mapper) newDynamicRoute(topic string) *dynamicRoute {
	return &dynamicRoute{
		topic:            topic,
		routed:           m.Route(topic),
		renamedByMessage: m.renames.dependOnMessage(topic),
		targets:          map[string]*target{},
	}
}

func (w *RowWriter) routeByMessage(r *dynamicRoute) (*target, error) {
	if err := w.buildTableName(r); err != nil {
		return nil, err
	}
	name := dbname.Table{Database: r.routed.Database, Name: format.View(w.routes.name)}
	if t := r.targets[name.Name]; t != nil {
		return t, nil
	}
	// A table named .inner* holds the rows of a materialized view, and is not the user's to fill.
	if !infer.IsUsableName(w.routes.name) || strings.HasPrefix(name.Name, ".inner") {
		return nil, fault.Badf("it asks for table %.80q, which is not a usable name", name.Name)
	}
	name.Name = strings.Clone(name.Name)
	t, err := w.openTable(name)
	if errors.Is(err, column.ErrNoTable) && !w.mapper.options.Create {
		w.stats.NoTable++
		cause := fmt.Errorf("it asks for table %q, which database %s lacks; create it, or correct the message",
			name.Name, name.Database)
		return nil, &fault.Error{Kind: fault.BadRecord, Table: name.String(), Err: cause}
	}
	if err == nil {
		r.targets[name.Name] = t
	}
	return t, err
}

// buildTableName sets routes.name to the table that the current row asks for.
func (w *RowWriter) buildTableName(r *dynamicRoute) (err error) {
	m := w.mapper
	routed := r.routed
	if r.renamedByMessage {
		topic, err := m.renames.apply(r.topic, &w.pipeline.Scope)
		if err != nil {
			return err
		}
		routed = m.splitTopic(topic)
		table, mapped := m.options.TableMap[routed.Name]
		if mapped && table.Database != m.options.Database {
			routed.Database = table.Database
		}
		if routed.Database != r.routed.Database {
			return fault.Badf("it asks for database %.80q, but a message can choose only among the tables of %s",
				routed.Database, r.routed.Database)
		}
		if mapped {
			w.routes.name = append(w.routes.name[:0], table.Name...)
			return nil
		}
	}
	w.routes.name, err = m.tableName.appendName(w.routes.name[:0], routed.Name, &w.pipeline.Scope)
	return err
}
