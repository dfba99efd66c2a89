package mapping

import (
	"context"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/format/csv"
	"millrace/connectors/record"
	"millrace/connectors/transform"
	"millrace/internal/dbname"
)

func (w *RowWriter) newValueDecoder() format.Decoder {
	if f, ok := w.mapper.formats.Value.(csv.InTableOrder); ok {
		return &tableOrderDecoder{writer: w, format: f, byTable: map[dbname.Table]tableDecoder{}}
	}
	return w.mapper.formats.Value.NewDecoder()
}

// tableOrderDecoder reads CSV or TSV with format.columns=*. The table gives the cells their names, so this decoder
// routes a record before it reads it.
type tableOrderDecoder struct {
	writer  *RowWriter
	format  csv.InTableOrder
	byTable map[dbname.Table]tableDecoder
}

// tableDecoder is the decoder for one definition of a table.
type tableDecoder struct {
	table *column.Table
	*csv.TableDecoder
}

// Decode implements format.Decoder.
func (d *tableOrderDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	t, err := d.writer.route()
	if err != nil {
		return err
	}
	// A column that was added since the table was described would shift the cells.
	t.schemaSensitive = true
	decoder := d.byTable[t.table.Name]
	if decoder.table != t.table {
		if len(d.byTable) == maxTables {
			clear(d.byTable)
		}
		columns := d.writer.mapper.columnsWithCells(t.table)
		decoder = tableDecoder{table: t.table, TableDecoder: d.format.NewTableDecoder(columns)}
		d.byTable[t.table.Name] = decoder
	}
	return decoder.Decode(ctx, rec, out)
}

// columnsWithCells leaves out the columns that are filled from other parts of the record than its row.
func (m *Mapper) columnsWithCells(table *column.Table) []format.Column {
	var columns []format.Column
	for _, def := range table.Columns {
		if src, hasSource := m.sources.Of(def.Name); !hasSource || src.Part == transform.RowPath {
			columns = append(columns, format.Column{Name: def.Name, Type: def.Type})
		}
	}
	return columns
}
