package preview

import (
	"context"
	"encoding/json"
	"errors"
	"sort"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// maxRows bounds the rows that a preview shows of one table.
const maxRows = 10 * MaxLimit

// showRows adds a table's first rows to the result, as many as there is memory for.
func (p *previewer) showRows(ctx context.Context, table clickhouse.TableState, rows *column.Rows) error {
	if rows.Len() == 0 {
		return nil
	}
	rowBytes := replyBytesPerRow(rows)
	wanted := min(rows.Len(), maxRows)
	count := min(wanted, int(p.stageBytes()-p.shownBytes)/rowBytes)
	// One row may use all the memory that is left, so that a table of large rows still shows something.
	if count == 0 && int64(rowBytes) <= p.memory.MaxBytes()-p.memory.Used() {
		count = 1
	}
	p.result.Omitted += wanted - count
	bytes := int64(count * rowBytes)
	if err := p.memory.Take(0, bytes); err != nil {
		return err
	}
	p.shownBytes = min(p.shownBytes+bytes, p.stageBytes())
	return p.showSpan(ctx, table, column.Span{Rows: rows, To: count})
}

// replyBytesPerRow estimates, from above, the memory that an average row takes on its way into the reply.
func replyBytesPerRow(rows *column.Rows) int {
	const (
		escapeBytes      = 6 // JSON may write a byte as \u0000.
		punctuationBytes = 8 // Quotes, a colon and a comma go with each column's name.
		copies           = 3 // Encoding the reply copies each row twice.
	)
	size := escapeBytes * rows.Size() / rows.Len()
	for _, def := range rows.Table().Columns {
		size += len(def.Name) + punctuationBytes
	}
	return copies * size
}

// showSpan has ClickHouse check the given rows, and print them as the table would store them. If it rejects
// them or prints another number of rows, it is not known which record caused that. showSpan then halves
// the span until a part has the rows of only one record.
func (p *previewer) showSpan(ctx context.Context, table clickhouse.TableState, span column.Span) error {
	if span.From == span.To {
		return nil
	}
	body := column.Encode([]column.Span{span}, time.Now())
	rejected, err := p.client.DryRun(ctx, table, body)
	if len(rejected) > 0 && span.Rows.Origin(span.From) != span.Rows.Origin(span.To-1) {
		return p.showAround(ctx, table, span, rejected)
	}
	if len(rejected) > 0 {
		err = rejected[0].Err
	}
	// A view that takes none of the rows is a problem of the setup. The target's rows can still be shown.
	if fault.KindOf(err) == fault.Setup && errors.Is(err, clickhouse.ErrRejectedBehind) {
		p.result.Problems = append(p.result.Problems, p.config.Redact(err.Error()))
		err = nil
	}
	var printed []json.RawMessage
	if err == nil {
		printed, err = p.client.Show(ctx, table, body)
	}
	first, last := span.Rows.Origin(span.From), span.Rows.Origin(span.To-1)
	switch {
	case err != nil && fault.KindOf(err) != fault.BadRecord:
		return err
	case first != last && (err != nil || len(printed) != body.Rows):
		left, right := halve(span)
		if err := p.showSpan(ctx, table, left); err != nil {
			return err
		}
		return p.showSpan(ctx, table, right)
	case err != nil:
		p.addError(first, err)
	}
	name := p.config.Redact(table.Table.Name.String())
	for i, row := range printed {
		index := span.Rows.Origin(min(span.From+i, span.To-1))
		p.result.Rows = append(p.result.Rows, Row{Origin: p.origin(index), Table: name, Row: row})
	}
	return nil
}

// showAround adds the errors of rejected rows, and shows the rows of the other records.
func (p *previewer) showAround(
	ctx context.Context, table clickhouse.TableState, span column.Span, rejected []clickhouse.RejectedRow,
) error {
	rows, from := span.Rows, span.From
	for _, r := range rejected {
		row := span.From + r.Row
		if row < from {
			continue // It is of the same record as the last.
		}
		index := rows.Origin(row)
		for row > from && rows.Origin(row-1) == index {
			row--
		}
		if err := p.showSpan(ctx, table, column.Span{Rows: rows, From: from, To: row}); err != nil {
			return err
		}
		p.addError(index, r.Err)
		for from = row; from < span.To && rows.Origin(from) == index; {
			from++
		}
	}
	return p.showSpan(ctx, table, column.Span{Rows: rows, From: from, To: span.To})
}

// halve splits the rows of several records between two of those records.
func halve(span column.Span) (left, right column.Span) {
	rows := span.Rows
	middleRecord := (rows.Origin(span.From) + rows.Origin(span.To-1)) / 2
	leftRows := sort.Search(span.To-span.From, func(i int) bool { return rows.Origin(span.From+i) > middleRecord })
	middle := span.From + leftRows
	return column.Span{Rows: rows, From: span.From, To: middle}, column.Span{Rows: rows, From: middle, To: span.To}
}
