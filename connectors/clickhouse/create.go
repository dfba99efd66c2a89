package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const (
	mostColumns = 1_000
	// alterAttempts is how often an ALTER is tried while those of other workers get in first.
	alterAttempts = 20
)

// CreateSQL returns the statement for a table on one server that deduplicates.
func CreateSQL(name dbname.Table, columns []column.Def) string {
	return createSQL(name, columns, "MergeTree", plainWindow)
}

// Creatable returns the columns with types that the user may create on this release.
func (c *Client) Creatable(ctx context.Context, columns []column.Def) ([]column.Def, error) {
	err := c.failover(ctx, func(e *endpoint) error {
		r, err := e.readRelease(ctx)
		if err == nil {
			columns = r.creatable(columns)
		}
		return err
	})
	return columns, err
}

// createSQL sorts by the first time, which most queries of events filter by. It makes no
// partitions, so that a block is always one part.
func createSQL(name dbname.Table, columns []column.Def, engine, window string) string {
	order := "tuple()"
	if i := slices.IndexFunc(columns, func(d column.Def) bool { return strings.HasPrefix(d.Type, "Date") }); i >= 0 {
		order = sqltext.Identifier(columns[i].Name)
	}
	withRole := func(role column.Role) string {
		return sqltext.Join(slices.DeleteFunc(slices.Clone(columns), func(d column.Def) bool { return d.Role != role }),
			func(d column.Def) string { return sqltext.Identifier(d.Name) })
	}
	if key := withRole(column.RoleKey); key != "" {
		order = "(" + key + ")"
		engine = strings.Replace(engine, "MergeTree", "ReplacingMergeTree("+withRole(column.RoleVersion)+", "+withRole(column.RoleDeleted)+")", 1)
	}
	var lines []string
	for _, d := range columns {
		lines = append(lines, "    "+columnSQL(d))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s\n(\n%s\n)\nENGINE = %s\nORDER BY %s\nSETTINGS %s = %d",
		sqltext.TableSQL(name), strings.Join(lines, ",\n"), engine, order, window, advisedWindow)
}

func columnSQL(d column.Def) string { return sqltext.Identifier(d.Name) + " " + d.Type }

// typePattern matches a type's name and arguments, in which all else than plain words and numbers is quoted.
var typePattern = regexp.MustCompile("^\\w+(\\(([\\w ,=().]|-\\d|'([^'\\\\]|\\\\.)*'|`([^`\\\\]|\\\\.)*`)*\\))?$")

// checkColumns keeps a type that came from a message's schema from being more SQL than a type.
func checkColumns(columns []column.Def, existing int) error {
	if len(columns)+existing > mostColumns {
		return fault.Skippablef("the table would have %d columns, and may grow to %d; add the ones that you need by hand", len(columns)+existing, mostColumns)
	}
	for _, d := range columns {
		if e := sqltext.Parse(d.Type); d.Name == "" || !typePattern.MatchString(d.Type) || len(e) > 2 || e.String() != d.Type {
			return fault.Skippablef("cannot make a column %.100q of type %.100q", d.Name, d.Type)
		}
	}
	return nil
}

// Create makes the table unless it exists. In a database that replicates, so does the table.
func (c *Client) Create(ctx context.Context, name dbname.Table, columns []column.Def) error {
	if err := checkColumns(columns, 0); err != nil {
		return err
	}
	columns, err := c.Creatable(ctx, columns)
	if err != nil {
		return err
	}
	defer c.forget(name)
	return c.failover(ctx, func(e *endpoint) error {
		rows, err := e.query(ctx, "SELECT [engine] FROM system.databases WHERE name = "+sqltext.Literal(name.Database))
		if err != nil {
			return err
		}
		sql := CreateSQL(name, columns)
		if len(rows) > 0 && (slices.Contains(rows[0], "Replicated") || slices.Contains(rows[0], "Shared")) {
			sql = createSQL(name, columns, "ReplicatedMergeTree", replicatedWindow)
		} else if len(c.endpoints) > 1 {
			return fault.Setupf("table.create would make %s on only one of the servers; create it on each replica, or use a Replicated database", name)
		}
		if _, err := e.exec(ctx, sql); err != nil {
			return fmt.Errorf("table.create cannot create %s: %w", name, err)
		}
		return nil
	})
}

// Evolve adds the columns that the table lacks. It never changes one that exists, so several
// workers may add the same at once: the first type wins.
func (c *Client) Evolve(ctx context.Context, name dbname.Table, columns []column.Def) error {
	look, err := c.InspectNow(ctx, name)
	if err != nil {
		return err
	}
	root := look.survey.root
	columns = slices.DeleteFunc(slices.Clone(columns), func(d column.Def) bool {
		_, exists := root.column(d.Name)
		return exists
	})
	if len(columns) == 0 {
		return nil
	}
	if err := checkColumns(columns, len(root.columns)); err != nil {
		return err
	}
	columns = look.release.creatable(columns)
	defer c.forget(name)
	// The shards go first, so that they can take whatever the Distributed table sends.
	if shards := look.survey.rootShards(); len(shards) > 0 {
		if err := addColumns(ctx, look.endpoint, shards[0], columns); err != nil {
			return err
		}
		if look, err = c.InspectNow(ctx, name); err != nil {
			return err
		}
		for i, d := range columns {
			for _, shard := range look.survey.rootShards() {
				if theirs, ok := shard.column(d.Name); ok {
					columns[i].Type = theirs.typ
				}
			}
		}
	}
	return addColumns(ctx, look.endpoint, root, columns)
}

func addColumns(ctx context.Context, e *endpoint, table *node, columns []column.Def) error {
	sql := alterSQL(table) + " " + sqltext.Join(columns, func(d column.Def) string { return "ADD COLUMN IF NOT EXISTS " + columnSQL(d) })
	for attempt := 1; ; attempt++ {
		_, err := e.exec(ctx, sql)
		if err == nil {
			return nil
		} else if !hasCode(err, codeAlterConflict) || attempt == alterAttempts {
			return fmt.Errorf("table.evolve cannot add columns to %s: %w", table.name, err)
		}
		select {
		case <-time.After(time.Duration(attempt) * 20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
