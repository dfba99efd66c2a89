package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/retry"
)

const (
	// maxAlterAttempts is how often an ALTER is tried while it conflicts with other workers' ALTERs.
	maxAlterAttempts = 20
	// alterDelayStep is how much longer each wait between those attempts is than the one before.
	alterDelayStep = 20 * time.Millisecond
)

// Evolve adds the columns that the table lacks. It never changes an existing column, so several workers may add the
// same one at once, and the first type wins.
func (c *Client) Evolve(ctx context.Context, name dbname.Table, columns []column.Def) error {
	state, err := c.InspectNow(ctx, name)
	if err != nil {
		return err
	}
	root := state.Graph.Root
	columns = slices.DeleteFunc(slices.Clone(columns), func(d column.Def) bool {
		_, exists := root.Column(d.Name)
		return exists
	})
	if len(columns) == 0 {
		return nil
	}
	if err := checkColumns(columns, len(root.Columns)); err != nil {
		return err
	}
	columns = state.Release.Creatable(columns)
	defer c.Invalidate(name)
	// The shards are altered first, so that they can take whatever the Distributed table sends.
	if shards := state.Graph.RootShards(); len(shards) > 0 {
		if err := addColumns(ctx, state.Server, shards[0], columns); err != nil {
			return err
		}
		state, err = c.InspectNow(ctx, name)
		if err != nil {
			return err
		}
		adoptTypes(columns, state.Graph.RootShards())
	}
	return addColumns(ctx, state.Server, root, columns)
}

// adoptTypes gives the columns the types that they have on the shards, where another worker may have added them first.
func adoptTypes(columns []column.Def, shards []*catalog.Node) {
	for i, d := range columns {
		for _, shard := range shards {
			if onShard, ok := shard.Column(d.Name); ok {
				columns[i].Type = onShard.Type
			}
		}
	}
}

func addColumns(ctx context.Context, server *inspect.Server, table *catalog.Node, columns []column.Def) error {
	additions := sqltext.Join(columns, func(d column.Def) string { return "ADD COLUMN IF NOT EXISTS " + columnSQL(d) })
	for attempt := 1; ; attempt++ {
		err := server.Exec(ctx, table.AlterSQL()+" "+additions, nil)
		if err == nil {
			return nil
		}
		if !transport.HasCode(err, transport.CodeAlterConflict) || attempt == maxAlterAttempts {
			return fmt.Errorf("table.evolve cannot add columns to %s: %w", table.Name, err)
		}
		if err := retry.Sleep(ctx, time.Duration(attempt)*alterDelayStep); err != nil {
			return err
		}
	}
}
