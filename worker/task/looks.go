package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// errStale means that a table changed after rows were decoded for it.
var errStale = again{errors.New("a table has changed")}

// checkJudges returns errStale unless the tables that ruled on a cargo's records were still the
// same after those were fetched: a record produced after an ALTER is judged by the altered table.
func checkJudges(ctx context.Context, sink Sink, c cargo) error {
	var judges []*column.Table
	var since time.Time
	for _, p := range c {
		for _, table := range p.judges {
			if !slices.Contains(judges, table) {
				judges = append(judges, table)
			}
			if p.fetched.After(since) {
				since = p.fetched
			}
		}
	}
	sink.Refresh(ctx, namesOf(judges), since)
	for _, table := range judges {
		look, err := sink.Inspect(ctx, table.Name, since)
		if err != nil {
			return err
		}
		if look.Table != table {
			return errStale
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

// lookAhead makes the first look, which also gets to know the server, while the task claims its
// partitions and asks their group. The first record that needs the table meets any fault again.
func (t *Task) lookAhead(ctx context.Context) {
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
