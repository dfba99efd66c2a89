package mapping

import (
	"cmp"
	"context"
	"errors"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/csv"
	"millrace/connectors/mapping/infer"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

func (m *Mapper) inferConfig() infer.Config {
	return infer.Config{Sources: m.sources, Layouts: m.layouts, WholeMessage: m.rowIsWholeMessage()}
}

// Suggest returns columns for the given messages: the columns of their schema, or else columns with types that hold all
// their values. It skips bad records, unless all are bad. Rows count even if the filter would drop them.
func (m *Mapper) Suggest(ctx context.Context, records []record.Record) ([]column.Def, error) {
	return m.SuggestWithin(ctx, records, nil)
}

// SuggestWithin is Suggest with memory from a source.
func (m *Mapper) SuggestWithin(
	ctx context.Context, records []record.Record, source memory.Source,
) ([]column.Def, error) {
	if m.format.ServerParses {
		return nil, fault.KeyErrorf("format", "only the server reads %s, so create the table by hand", m.format.Name)
	}
	if _, ok := m.formats.Value.(csv.InTableOrder); ok {
		return nil, fault.KeyErrorf("format.columns", "with *, the table names the cells, so create the table by hand")
	}
	// The records take the same way as when they are loaded, but their rows end in a sample instead of a table.
	sample := infer.NewSample(m.inferConfig())
	w := m.newUnconnectedWriter(nil)
	w.connect(m.transforms.WithoutFilter(), func(row *format.Value) error {
		w.pipeline.Row = row
		return sample.Add(&w.pipeline.Scope)
	})
	w.Limit(source, 0)
	defer w.Unlimit()

	var firstBad error
	for i := range records {
		err := format.AsConfirmed(w.Append(ctx, &records[i], 0))
		if err != nil && fault.KindOf(err) != fault.BadRecord {
			return nil, err
		}
		firstBad = cmp.Or(firstBad, err)
	}
	defs := sample.Columns()
	switch {
	case len(defs) == 0:
		return nil, cmp.Or(firstBad, errors.New("no message has a field to make a column of; produce one first"))
	case m.debezium:
		return infer.ForDebezium(ctx, defs, m.formats.Key, records)
	}
	return defs, nil
}
