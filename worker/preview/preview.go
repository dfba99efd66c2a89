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
	"millrace/connectors/record"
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
	records []record.Record
	result  Result
}

// Run previews up to limit records.
func Run(ctx context.Context, config *connectors.Config, limit int) (Result, error) {
	records, err := sample(ctx, config, limit)
	if err != nil {
		return Result{}, err
	}
	mapper, client, err := config.ReadOnly()
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	p := previewer{config, client, records, Result{Sampled: len(records), Rows: []Row{}, Errors: []Error{}, Problems: []string{}}}
	tables := &catalog{Client: client}
	sheet := mapper.NewSheet(tables)
	var missing []column.TableName
	homeless := map[column.TableName][]record.Record{}
	for i := range records {
		tables.missing = nil
		err := sheet.Append(ctx, &records[i], int64(i))
		switch name := tables.missing; {
		case name != nil && (config.Mapping.Create || fault.KindOf(err) != fault.BadRecord):
			if homeless[*name] = append(homeless[*name], records[i]); len(homeless[*name]) == 1 {
				missing = append(missing, *name)
			}
		case err != nil && fault.KindOf(err) == fault.Passing:
			return Result{}, err
		case err != nil:
			p.fail(int64(i), err)
		}
	}
	tally := sheet.Tally()
	p.result.Filtered, p.result.Blank, p.result.Ignored = tally.Filtered, tally.Blank, map[string]int{}
	maps.Copy(p.result.Ignored, tally.Ignored)
	for _, rows := range sheet.Rows() {
		look, err := client.Look(ctx, rows.Table().Name, time.Time{})
		if err == nil {
			err = p.show(ctx, look, column.Span{Rows: rows, To: min(rows.Len(), maxRows)})
		}
		if err != nil {
			return Result{}, err
		}
	}
	for _, name := range missing {
		p.suggest(ctx, mapper, name, homeless[name])
	}
	slices.SortStableFunc(p.result.Rows, func(a, b Row) int { return a.compare(b.Origin) })
	slices.SortStableFunc(p.result.Errors, func(a, b Error) int { return a.compare(b.Origin) })
	return p.result, nil
}

// catalog notes the table that a record finds missing.
type catalog struct {
	*clickhouse.Client
	missing *column.TableName
}

func (c *catalog) Table(ctx context.Context, name column.TableName) (*column.Table, error) {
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
func (p *previewer) show(ctx context.Context, look clickhouse.Look, span column.Span) error {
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

func (p *previewer) suggest(ctx context.Context, mapper *mapping.Mapper, name column.TableName, records []record.Record) {
	columns, err := mapper.Suggest(ctx, records)
	if err == nil {
		columns, err = p.client.Creatable(ctx, columns)
	}
	if err != nil {
		p.result.Problems = append(p.result.Problems, p.config.Redact("no columns can be suggested for "+name.String()+": "+err.Error()))
		return
	}
	p.result.CreateTable = strings.TrimSpace(p.result.CreateTable + "\n\n" + p.config.Redact(clickhouse.CreateSQL(name, columns)) + ";")
}
