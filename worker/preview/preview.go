// Package preview shows what a config would make of a topic's newest records. It writes nothing: no
// row, no table, no offset.
package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/worker/budget"
)

// MaxLimit bounds the records of one preview, and maxRows the rows that it shows.
const (
	MaxLimit = 1000
	maxRows  = 10 * MaxLimit
)

// Result is what a config would give.
type Result struct {
	// Sampled counts the records that were read.
	Sampled  int            `json:"sampled"`
	Rows     []Row          `json:"rows"`
	Errors   []Error        `json:"errors"`
	Ignored  map[string]int `json:"ignored_fields"`
	Filtered int            `json:"filtered"`
	Blank    int            `json:"blank"`
	// Overflows counts the values that column.NAME.overflow clamped or took for null.
	Overflows int `json:"overflows"`
	// Omitted counts the rows that are too large to be shown as well.
	Omitted int `json:"omitted_rows,omitempty"`
	// CreateTable has a statement for each table that is missing.
	CreateTable string `json:"create_table,omitempty"`
	// Problems are what creating the connector would refuse.
	Problems []string `json:"problems"`
}

// Origin names a record.
type Origin struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (o Origin) compare(p Origin) int {
	return cmp.Or(cmp.Compare(o.Topic, p.Topic), cmp.Compare(o.Partition, p.Partition), cmp.Compare(o.Offset, p.Offset))
}

// Row is a row as its table would store it.
type Row struct {
	Origin
	Table string          `json:"table"`
	Row   json.RawMessage `json:"row"`
}

// Error is a record that would not load.
type Error struct {
	Origin
	Column string `json:"column,omitempty"`
	Error  string `json:"error"`
}

type previewer struct {
	config  *connectors.Config
	client  *clickhouse.Client
	mapper  *mapping.Mapper
	memory  *budget.Reservation
	records []record.Record
	// left holds the panic of each record that is left out, by its index.
	left  map[int]error
	sheet *mapping.RowWriter
	// missing are the tables that homeless records ask for.
	missing  []dbname.Table
	homeless map[dbname.Table][]record.Record
	// shown is the memory of the rows in result.
	shown  int64
	result Result
}

// Run previews up to limit records. If the reservation is too small, it returns a *memory.ShortError.
func Run(ctx context.Context, config *connectors.Config, limit int, m *budget.Reservation) (Result, error) {
	records, err := sample(ctx, config, limit, m)
	if err != nil {
		return Result{}, err
	}
	mapper, client, err := config.ReadOnly()
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	p := previewer{config: config, client: client, mapper: mapper, memory: m, records: records, left: map[int]error{}}
	for again := true; again; {
		if again, err = p.decode(ctx); err != nil {
			return Result{}, err
		}
	}
	tally := p.sheet.TakeStats()
	p.result.Filtered, p.result.Blank, p.result.Ignored = tally.Filtered, tally.Blank, map[string]int{}
	p.result.Overflows = tally.Overflows
	maps.Copy(p.result.Ignored, tally.Ignored)
	for _, rows := range p.sheet.Rows() {
		look, err := client.Inspect(ctx, rows.Table().Name, time.Time{})
		if err == nil {
			err = panics.Guard(func() error { return p.showFirst(ctx, look, rows) })
		}
		if err != nil {
			return Result{}, err
		}
	}
	for _, name := range p.missing {
		if err := p.suggest(ctx, name); err != nil {
			return Result{}, err
		}
	}
	slices.SortStableFunc(p.result.Rows, func(a, b Row) int { return a.compare(b.Origin) })
	slices.SortStableFunc(p.result.Errors, func(a, b Error) int { return a.compare(b.Origin) })
	return p.result, nil
}

// decode puts the records into a new sheet. After a panic it must start again, without that record.
func (p *previewer) decode(ctx context.Context) (again bool, err error) {
	p.result = Result{Sampled: len(p.records), Rows: []Row{}, Errors: []Error{}, Problems: []string{}}
	p.missing, p.homeless = nil, map[dbname.Table][]record.Record{}
	tables := &catalog{Client: p.client}
	p.sheet = p.mapper.NewRowWriter(tables)
	p.sheet.Limit(p.memory, 0)
	for i := range p.records {
		rec := &p.records[i]
		if err := p.left[i]; err != nil {
			p.fail(int64(i), err)
			continue
		}
		if i > 0 && int64(p.sheet.Booked()) > p.memory.Most()/4 {
			p.result.Sampled = i
			break
		}
		tables.missing = nil
		err := p.sheet.Append(ctx, rec, int64(i))
		switch name := tables.missing; {
		case panics.Is(err):
			p.left[i] = err
			p.sheet.Unlimit()
			return true, nil
		case isShort(err):
			return false, fault.Errorf("%s offset %d: the message has %d bytes: %w", rec.Partition, rec.Offset, rec.Size(), err)
		case name != nil && (p.config.Mapping.Create || fault.KindOf(err) != fault.BadRecord):
			if p.homeless[*name] = append(p.homeless[*name], *rec); len(p.homeless[*name]) == 1 {
				p.missing = append(p.missing, *name)
			}
		case err != nil && fault.KindOf(err) == fault.Transient:
			return false, err
		case err != nil:
			p.fail(int64(i), err)
		}
	}
	return false, nil
}

func isShort(err error) bool {
	_, short := errors.AsType[*memory.ShortError](err)
	return short
}

// showFirst shows as many of a table's rows as the reply has room for.
func (p *previewer) showFirst(ctx context.Context, look clickhouse.TableState, rows *column.Rows) error {
	if rows.Len() == 0 {
		return nil
	}
	// A row as JSON names its columns, and may spell each byte as an escape. The reply copies it twice more.
	size := 6 * rows.Size() / rows.Len()
	for _, def := range rows.Table().Columns {
		size += len(def.Name) + 8
	}
	size *= 3
	count := min(rows.Len(), maxRows, int(p.memory.Most()/4-p.shown)/size)
	if count == 0 && int64(size) <= p.memory.Most()-p.memory.Used() {
		count = 1
	}
	if count < min(rows.Len(), maxRows) {
		p.result.Omitted += min(rows.Len(), maxRows) - count
	}
	if err := p.memory.Take(0, int64(count*size)); err != nil {
		return err
	}
	p.shown = min(p.shown+int64(count*size), p.memory.Most()/4)
	return p.show(ctx, look, column.Span{Rows: rows, To: count})
}

// catalog notes the table that a record finds missing.
type catalog struct {
	*clickhouse.Client
	missing *dbname.Table
}

func (c *catalog) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	table, err := c.Client.Table(ctx, name)
	if errors.Is(err, column.ErrNoTable) {
		c.missing = &name
	}
	return table, err
}

func (p *previewer) origin(i int64) Origin {
	rec := &p.records[i]
	return Origin{rec.Partition.Topic, rec.Partition.Number, rec.Offset}
}

func (p *previewer) fail(i int64, err error) {
	e := Error{Origin: p.origin(i), Error: p.config.Redact(err.Error())}
	if cause, ok := errors.AsType[*fault.Error](err); ok {
		e.Column = cause.Column
	}
	p.result.Errors = append(p.result.Errors, e)
}

// show has the server try some rows and print them. Where that does not tell the records apart, it
// goes on with each half.
func (p *previewer) show(ctx context.Context, look clickhouse.TableState, span column.Span) error {
	if span.From == span.To {
		return nil
	}
	body := column.Encode([]column.Span{span}, time.Now())
	refusals, err := p.client.DryRun(ctx, look, body)
	if len(refusals) > 0 {
		err = refusals[0].Err
	}
	var shown []json.RawMessage
	if err == nil {
		shown, err = p.client.Show(ctx, look, body)
	}
	first, last := span.Rows.Origin(span.From), span.Rows.Origin(span.To-1)
	switch {
	case err != nil && fault.KindOf(err) != fault.BadRecord:
		return err
	case first != last && (err != nil || len(shown) != body.Rows):
		middle := span.From + sort.Search(body.Rows, func(i int) bool { return span.Rows.Origin(span.From+i) > (first+last)/2 })
		if err := p.show(ctx, look, column.Span{Rows: span.Rows, From: span.From, To: middle}); err != nil {
			return err
		}
		return p.show(ctx, look, column.Span{Rows: span.Rows, From: middle, To: span.To})
	case err != nil:
		p.fail(first, err)
	}
	table := p.config.Redact(look.Table.Name.String())
	for i, row := range shown {
		p.result.Rows = append(p.result.Rows, Row{p.origin(span.Rows.Origin(min(span.From+i, span.To-1))), table, row})
	}
	return nil
}

func (p *previewer) suggest(ctx context.Context, name dbname.Table) error {
	columns, err := p.mapper.SuggestWithin(ctx, p.homeless[name], p.memory)
	if err == nil {
		columns, err = p.client.Creatable(ctx, columns)
	}
	switch {
	case isShort(err):
		return err
	case err != nil:
		p.result.Problems = append(p.result.Problems, p.config.Redact("no columns can be suggested for "+name.String()+": "+err.Error()))
	default:
		p.result.CreateTable = strings.TrimSpace(p.result.CreateTable + "\n\n" + p.config.Redact(clickhouse.CreateSQL(name, columns)) + ";")
	}
	return nil
}
