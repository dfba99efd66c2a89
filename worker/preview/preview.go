// Package preview shows what a config would make of a topic's newest records. It writes nothing: no
// row, no table, no offset.
package preview

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/live"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/worker/budget"
)

// MaxLimit bounds the records of one preview.
const MaxLimit = 1000

// previewer is one preview. It names a record by its index in records, which is also the origin of its rows.
type previewer struct {
	config  *connectors.Config
	client  *clickhouse.Client
	mapper  *mapping.Mapper
	memory  *budget.Reservation
	records []record.Record
	// panicked holds the error of each record whose decoding has panicked.
	panicked map[int]error
	writer   *mapping.RowWriter
	// missingTables do not exist. They are in the order in which records first asked for them, and
	// recordsFor holds those records.
	missingTables []dbname.Table
	recordsFor    map[dbname.Table][]record.Record
	// shownBytes is the memory of the rows in result.
	shownBytes int64
	result     Result
}

// Run previews up to limit records. If the reservation is too small, it returns a *memory.ShortError.
func Run(ctx context.Context, config *connectors.Config, limit int, m *budget.Reservation) (Result, error) {
	records, err := sample(ctx, config, limit, m)
	if err != nil {
		return Result{}, err
	}
	mapper, client, err := live.ReadOnly(config)
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	p := previewer{config: config, client: client, mapper: mapper, memory: m, records: records, panicked: map[int]error{}}
	for again := true; again; {
		if again, err = p.decode(ctx); err != nil {
			return Result{}, err
		}
	}
	p.addStats()
	for _, rows := range p.writer.Rows() {
		table, err := client.Inspect(ctx, rows.Table().Name, time.Time{})
		if err != nil {
			return Result{}, err
		}
		if err := panics.Guard(func() error { return p.showRows(ctx, table, rows) }); err != nil {
			return Result{}, err
		}
	}
	for _, name := range p.missingTables {
		if err := p.suggestTable(ctx, name); err != nil {
			return Result{}, err
		}
	}
	slices.SortStableFunc(p.result.Rows, func(a, b Row) int { return a.compare(b.Origin) })
	slices.SortStableFunc(p.result.Errors, func(a, b Error) int { return a.compare(b.Origin) })
	return p.result, nil
}

// stageBytes is the memory that the decoded rows may take, and the rows in the result again.
func (p *previewer) stageBytes() int64 { return p.memory.MaxBytes() / 4 }

func (p *previewer) addStats() {
	stats := p.writer.TakeStats()
	p.result.Filtered = stats.Filtered
	p.result.Blank = stats.Blank
	p.result.Overflows = stats.Overflows
	p.result.Ignored = map[string]int{}
	maps.Copy(p.result.Ignored, stats.Ignored)
}

func (p *previewer) origin(index int64) Origin {
	rec := &p.records[index]
	return Origin{Topic: rec.Partition.Topic, Partition: rec.Partition.Number, Offset: rec.Offset}
}

// addError notes that a record would not load.
func (p *previewer) addError(index int64, err error) {
	e := Error{Origin: p.origin(index), Error: p.config.Redact(err.Error())}
	if cause, ok := errors.AsType[*fault.Error](err); ok {
		e.Column = cause.Column
	}
	p.result.Errors = append(p.result.Errors, e)
}

// suggestTable adds a CREATE TABLE statement that fits the records of a missing table.
func (p *previewer) suggestTable(ctx context.Context, name dbname.Table) error {
	columns, err := p.mapper.SuggestWithin(ctx, p.recordsFor[name], p.memory)
	if err == nil {
		columns, err = p.client.Creatable(ctx, columns)
	}
	switch {
	case memory.IsShort(err):
		return err
	case err != nil:
		problem := "no columns can be suggested for " + name.String() + ": " + err.Error()
		p.result.Problems = append(p.result.Problems, p.config.Redact(problem))
	default:
		statement := p.config.Redact(clickhouse.CreateSQL(name, columns)) + ";"
		p.result.CreateTable = strings.TrimSpace(p.result.CreateTable + "\n\n" + statement)
	}
	return nil
}
