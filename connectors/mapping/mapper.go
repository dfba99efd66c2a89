// Package mapping turns records into rows of tables: it picks the table, filters, finds each
// column's value, and undoes a bad record.
//
// It sees messages only as the trees of package format, so all of that is the same for every
// format. A format is added in formats.go.
package mapping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/joined"
	"millrace/internal/dbname"
)

const (
	formatJSON = "json"
	formatRaw  = "raw"

	// maxTables bounds the tables that a connector has fed within tableMemory.
	maxTables   = 1000
	tableMemory = time.Hour
)

// Options are the keys that decide what becomes of a record.
type Options struct {
	// Table is the template of clickhouse.table, for tables in Database.
	Database, Table string
	TableMap        map[string]dbname.Table
	Format          string
	// From, Layout and Overflow hold column.NAME.from, column.NAME.format and column.NAME.overflow, by NAME.
	From, Layout, Overflow        map[string]string
	RejectUnknown, Create, Evolve bool
	Filter, Envelope              string
	// Reshape, ReshapeIf and Renames hold reshape.N, reshape.N.if and topic.rename.N, by N.
	Reshape, ReshapeIf, Renames map[int]string
	TopicSplit                  string
	// PlainNames makes _topic and its like columns as any other.
	PlainNames bool
	FormatOptions
}

// Catalog knows the tables.
type Catalog interface {
	// Table is cached and cheap. It wraps column.ErrNoTable for a table that is missing.
	Table(context.Context, dbname.Table) (*column.Table, error)
	// Create makes a table unless it exists.
	Create(context.Context, dbname.Table, []column.Def) error
	// Evolve adds the columns that a table lacks. Table then gives a new pointer.
	Evolve(context.Context, dbname.Table, []column.Def) error
}

// Mapper is the compiled Options of one connector. It is safe for concurrent use.
type Mapper struct {
	options    Options
	value, key format.Format
	route      route
	from       map[string]source
	layouts    map[string]column.Layout
	filter     *filter
	edits      []edit
	renames    Renames
	// joined is set when the server parses the messages.
	joined *joined.Format
	// readsKey is set when a column or the filter has a path into the key.
	readsKey bool

	// usualSize is that of the sheet that was noted last.
	usualSize atomic.Int64

	mu    sync.Mutex
	plans map[dbname.Table]*usedPlan
}

type usedPlan struct {
	*plan
	used time.Time
}

// New checks and compiles the options, without I/O. Each problem starts with its key.
func New(o Options) (*Mapper, error) {
	o.Database, o.Table, o.Format = cmp.Or(o.Database, "default"), cmp.Or(o.Table, "{topic}"), cmp.Or(o.Format, formatJSON)
	m := &Mapper{options: o, from: map[string]source{}, layouts: map[string]column.Layout{}, plans: map[dbname.Table]*usedPlan{}}
	var problems []error
	note := func(key string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", key, err))
		}
	}
	var err error
	m.route, err = parseRoute(o.Table)
	note("clickhouse.table", err)
	for _, name := range slices.Sorted(maps.Keys(o.From)) {
		m.from[name], err = parseSource(o.From[name])
		note(fromKey(name), err)
		m.readsKey = m.readsKey || m.from[name].part == keyPath
	}
	for _, name := range slices.Sorted(maps.Keys(o.Layout)) {
		m.layouts[name], err = column.ParseLayout(o.Layout[name])
		note(layoutKey(name), err)
	}
	if o.Filter != "" {
		m.filter, err = compileFilter(o.Filter)
		note("filter", err)
		m.readsKey = m.readsKey || err == nil && m.filter.readsKey()
	}
	m.edits, err = compileEdits(o.Reshape, o.ReshapeIf, m.naming())
	m.readsKey = m.readsKey || slices.ContainsFunc(m.edits, func(e edit) bool { return e.readsKey })
	problems = append(problems, err)
	m.renames, err = ParseRenames(o.Renames)
	m.readsKey = m.readsKey || m.routesByKey()
	problems = append(problems, err)
	if name, ok := strings.CutPrefix(o.Format, joined.Prefix); ok {
		err = m.useJoined(name)
	} else {
		m.value, m.key, err = newFormats(o)
	}
	if err := errors.Join(append(problems, err)...); err != nil {
		return nil, err
	}
	return m, nil
}

func fromKey(column string) string     { return "column." + column + ".from" }
func layoutKey(column string) string   { return "column." + column + ".format" }
func overflowKey(column string) string { return "column." + column + ".overflow" }

// naming is how the names of columns, and those in reshape.N, stand for nested fields.
func (m *Mapper) naming() naming {
	if m.options.Format == formatProtobuf {
		return naming{separators: "._"}
	}
	return naming{separators: "."}
}

// Target returns the table of a topic, or false when each message chooses its own.
func (m *Mapper) Target(topic string) (dbname.Table, bool) {
	if m.renames.byMessage(topic) {
		return dbname.Table{}, false
	}
	routed := m.Route(topic)
	if name, ok := m.options.TableMap[routed.Name]; ok {
		if name.Database == m.options.Database {
			name.Database = routed.Database
		}
		return name, true
	}
	if m.route.byMessage() {
		return dbname.Table{}, false
	}
	name, _ := m.route.appendName(nil, routed.Name, nil)
	return dbname.Table{Database: routed.Database, Name: string(name)}, true
}

// plan returns the compiled form of a table, which sheets share.
func (m *Mapper) plan(t *column.Table) *plan {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.plans[t.Name]
	if p == nil || p.table != t {
		p = &usedPlan{plan: m.compile(t)}
		m.plans[t.Name] = p
	}
	p.used = time.Now()
	return p.plan
}

// admit refuses a table beyond the limit. That is a setup fault, because the record that happens to
// meet the limit is no worse than those before it.
func (m *Mapper) admit(name dbname.Table) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.plans) < maxTables || m.plans[name] != nil {
		return nil
	}
	maps.DeleteFunc(m.plans, func(_ dbname.Table, p *usedPlan) bool { return time.Since(p.used) > tableMemory })
	if len(m.plans) < maxTables {
		return nil
	}
	return fault.Skippablef("table %s would be one more than the %d that a connector may feed; split the connector, "+
		"or route by something with fewer values", name, maxTables)
}

// UseFormat has the mapper decode values with a format that no config names. It must precede the first sheet.
func (m *Mapper) UseFormat(value format.Format) { m.value = value }
