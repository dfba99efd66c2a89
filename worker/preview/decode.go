package preview

import (
	"context"
	"errors"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/dbname"
)

// decode appends the records to a new writer. A panic leaves the writer unusable, so decode then asks
// to be called again, and reports that record as an error without decoding it.
func (p *previewer) decode(ctx context.Context) (again bool, err error) {
	p.result = Result{Sampled: len(p.records), Rows: []Row{}, Errors: []Error{}, Problems: []string{}}
	p.missingTables = nil
	p.recordsFor = map[dbname.Table][]record.Record{}
	tables := &catalog{Client: p.client}
	p.writer = p.mapper.NewRowWriter(tables)
	p.writer.Limit(p.memory, 0)
	for i := range p.records {
		rec := &p.records[i]
		if err := p.panicked[i]; err != nil {
			p.addError(int64(i), err)
			continue
		}
		if i > 0 && int64(p.writer.Booked()) > p.stageBytes() {
			p.result.Sampled = i
			break
		}
		tables.missing = nil
		err := p.writer.Append(ctx, rec, int64(i))
		// If a message names a table that does not exist, it is a bad record, unless table.create is set.
		needsTable := tables.missing != nil && (p.config.Mapping.Create || fault.KindOf(err) != fault.BadRecord)
		switch {
		case panics.Is(err):
			p.panicked[i] = err
			p.writer.Unlimit()
			return true, nil
		case memory.IsShort(err):
			return false, tooLarge(rec, err)
		case needsTable:
			p.addToMissingTable(*tables.missing, rec)
		case err != nil && fault.KindOf(err) == fault.Transient:
			return false, err
		case err != nil:
			p.addError(int64(i), err)
		}
	}
	return false, nil
}

func (p *previewer) addToMissingTable(name dbname.Table, rec *record.Record) {
	if len(p.recordsFor[name]) == 0 {
		p.missingTables = append(p.missingTables, name)
	}
	p.recordsFor[name] = append(p.recordsFor[name], *rec)
}

// tooLarge names the record for which memory ran out.
func tooLarge(rec *record.Record, err error) error {
	return fault.Errorf("%s offset %d: the message has %d bytes: %w", rec.Partition, rec.Offset, rec.Size(), err)
}

// catalog looks up tables for the writer, and remembers the last one that does not exist.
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
