package mapping

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/csv"
	"millrace/connectors/format/debezium"
	"millrace/connectors/format/formats"
	"millrace/connectors/format/joined"
	"millrace/connectors/transform"
	"millrace/internal/dbname"
)

const (
	// maxTables bounds the tables that a connector feeds.
	maxTables = 1000
	// tableIdleTimeout is how long a table without rows still counts towards maxTables.
	tableIdleTimeout = time.Hour
)

// Catalog describes, creates and alters tables.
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
	options Options

	format  formats.Info
	formats formats.Formats
	// joined is set when the server parses the messages.
	joined *joined.Format
	// debezium is set when the rows come out of Debezium's envelope.
	debezium   bool
	transforms *transform.Program

	tableName template
	renames   Renames

	sources transform.ColumnSources
	layouts map[string]column.Layout

	// usualSize is the Size of the RowWriter whose NoteSize was called last.
	usualSize atomic.Int64

	mu    sync.Mutex
	plans map[dbname.Table]*cachedPlan
}

type cachedPlan struct {
	*plan
	lastUsed time.Time
}

// New checks and compiles the options, without I/O. Each problem starts with its key.
func New(o Options) (*Mapper, error) {
	o.Database = cmp.Or(o.Database, "default")
	o.Table = cmp.Or(o.Table, "{topic}")
	o.Format = cmp.Or(o.Format, formats.JSON)
	m := &Mapper{
		options:  o,
		debezium: o.Envelope == formats.EnvelopeDebezium,
		plans:    map[dbname.Table]*cachedPlan{},
	}
	m.format, _ = formats.Lookup(o.Format) // buildFormats reports an unknown one

	var tableErr, transformErr, renameErr error
	m.tableName, tableErr = parseTemplate(o.Table)
	columnErr := m.parseColumnKeys()
	m.transforms, transformErr = transform.Compile(transform.Options{
		Filter:         o.Filter,
		Reshape:        o.Reshape,
		ReshapeIf:      o.ReshapeIf,
		NameSeparators: m.format.NameSeparators(),
	})
	m.renames, renameErr = ParseRenames(o.Renames)
	formatErr := m.buildFormats()

	err := errors.Join(fault.ForKey("clickhouse.table", tableErr), columnErr, transformErr, renameErr, formatErr)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// parseColumnKeys sets sources and layouts.
func (m *Mapper) parseColumnKeys() error {
	o := m.options
	m.sources = transform.ColumnSources{From: map[string]transform.Source{}, RecordColumns: !o.PlainNames}
	m.layouts = map[string]column.Layout{}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(o.From)) {
		src, err := transform.ParseSource(o.From[name])
		m.sources.From[name] = src
		problems = append(problems, fault.ForKey(fromKey(name), err))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Layout)) {
		layout, err := column.ParseLayout(o.Layout[name])
		m.layouts[name] = layout
		problems = append(problems, fault.ForKey(layoutKey(name), err))
	}
	return errors.Join(problems...)
}

// buildFormats sets formats and joined, and refuses the keys that do not go with the format.
func (m *Mapper) buildFormats() error {
	o := m.options
	var err error
	m.formats, err = formats.New(formats.Config{Options: o.FormatOptions, Format: o.Format, Envelope: o.Envelope})
	switch value := m.formats.Value.(type) {
	case *joined.Format:
		m.joined = value
		return errors.Join(err, m.checkJoinedKeys())
	case csv.InTableOrder:
		if m.RoutesByField() {
			return fault.KeyErrorf("format.columns", "with *, the table names the cells, "+
				"so no cell can choose the table; name the cells")
		}
	}
	if o.Create && m.debezium && m.format.CanHoldDebezium {
		return errors.Join(err, fault.KeyErrorf("table.create", "a table for Debezium must be ordered by the source's "+
			"primary key; create the ReplacingMergeTree(%s, %s) that `millrace preview -f FILE` suggests, "+
			"and let table.evolve add columns", debezium.Version, debezium.Deleted))
	}
	return err
}

// UseFormat replaces the format of values by one that no config can name. Call it before NewRowWriter.
func (m *Mapper) UseFormat(value format.Format) { m.formats.Value = value }

// readsKey reports whether a column, a transform or a table's name needs the decoded key.
func (m *Mapper) readsKey() bool {
	for _, src := range m.sources.From {
		if src.Part == transform.KeyPath {
			return true
		}
	}
	return m.transforms.ReadsKey() || m.routesBy(transform.KeyPath)
}

// rowIsWholeMessage reports whether the rows that reach a table are the messages' bytes, without fields.
func (m *Mapper) rowIsWholeMessage() bool {
	return m.format.WholeMessage && len(m.transforms.Edits()) == 0
}

// planFor returns the plan of a table, which all RowWriters share.
func (m *Mapper) planFor(t *column.Table) *plan {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.plans[t.Name]
	if p == nil || p.table != t {
		p = &cachedPlan{plan: m.compile(t)}
		m.plans[t.Name] = p
	}
	p.lastUsed = time.Now()
	return p.plan
}

// checkTableLimit refuses a table beyond maxTables. That is a setup fault and not a bad record, because the record
// that happens to reach the limit is no worse than those before it.
func (m *Mapper) checkTableLimit(name dbname.Table) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.plans) < maxTables || m.plans[name] != nil {
		return nil
	}
	maps.DeleteFunc(m.plans, func(_ dbname.Table, p *cachedPlan) bool {
		return time.Since(p.lastUsed) > tableIdleTimeout
	})
	if len(m.plans) < maxTables {
		return nil
	}
	return fault.Skippablef("table %s would be one more than the %d that a connector may feed; split the connector, "+
		"or route by something with fewer values", name, maxTables)
}
