package task

import (
	"context"
	"slices"
	"time"

	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/worker/decode"
)

// checkSchemasCurrent returns errSchemaChanged unless the segments' SchemasUsed were still current after the
// records were fetched. That way a record that was produced after an ALTER is never rejected by the old definition.
func checkSchemasCurrent(ctx context.Context, sink Sink, segments decode.Segments) error {
	var tables []*column.Table
	var lastFetched time.Time
	for _, s := range segments {
		for _, table := range s.SchemasUsed {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
			if s.Fetched.After(lastFetched) {
				lastFetched = s.Fetched
			}
		}
	}
	sink.Refresh(ctx, namesOf(tables), lastFetched)
	for _, table := range tables {
		state, err := sink.Inspect(ctx, table.Name, lastFetched)
		if err != nil {
			return err
		}
		if state.Table != table {
			return errSchemaChanged
		}
	}
	return nil
}

func namesOf(tables []*column.Table) []dbname.Table {
	names := make([]dbname.Table, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	return names
}

// prefetchSchema inspects the first table in the background while the task claims its partitions and checks their
// group, since a client's first inspection is slow. An error is ignored: the first record meets it again.
func (t *Task) prefetchSchema(ctx context.Context) {
	t.mu.Lock()
	partitions := t.assignment.Partitions
	t.mu.Unlock()
	if len(partitions) == 0 {
		return
	}
	if name, fixed := t.Config.Mapper.Target(partitions[0].Topic); fixed {
		t.goroutines.Go(func() { _, _ = t.sink.Table(ctx, name) })
	}
}
