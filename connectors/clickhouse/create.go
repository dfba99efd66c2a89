package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const maxColumns = 1_000

// CreateSQL returns the statement that creates a table which deduplicates, on one server.
func CreateSQL(name dbname.Table, columns []column.Def) string {
	return createSQL(name, columns, "", dedup.PlainWindow)
}

// createSQL sorts the table by its key columns if it has any. Otherwise it sorts by the first date or time, which most
// queries of events filter by. The table has no partitions, so that a block is always one part.
func createSQL(name dbname.Table, columns []column.Def, enginePrefix, windowSetting string) string {
	engine := "MergeTree"
	orderBy := "tuple()"
	if key := namesWithRole(columns, column.RoleKey); key != "" {
		version, deleted := namesWithRole(columns, column.RoleVersion), namesWithRole(columns, column.RoleDeleted)
		engine = "ReplacingMergeTree(" + version + ", " + deleted + ")"
		orderBy = "(" + key + ")"
	} else if i := slices.IndexFunc(columns, isDateOrTime); i >= 0 {
		orderBy = sqltext.Identifier(columns[i].Name)
	}
	settings := fmt.Sprintf("%s = %d", windowSetting, inspect.AdvisedWindow)
	if engine == "MergeTree" {
		settings += ", " + catalog.BlockNumberSetting + " = 1"
	}
	var lines []string
	for _, d := range columns {
		lines = append(lines, "    "+columnSQL(d))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s\n(\n%s\n)\nENGINE = %s\nORDER BY %s\nSETTINGS %s",
		sqltext.TableName(name), strings.Join(lines, ",\n"), enginePrefix+engine, orderBy, settings)
}

func isDateOrTime(d column.Def) bool { return strings.HasPrefix(d.Type, "Date") }

// namesWithRole returns the SQL list of the columns that have the role.
func namesWithRole(columns []column.Def, role column.Role) string {
	var names []string
	for _, d := range columns {
		if d.Role == role {
			names = append(names, d.Name)
		}
	}
	return sqltext.Join(names, sqltext.Identifier)
}

func columnSQL(d column.Def) string { return sqltext.Identifier(d.Name) + " " + d.Type }

// typePattern matches a type's name and arguments. Anything in them other than plain words and numbers must be quoted.
var typePattern = regexp.MustCompile("^\\w+(\\(([\\w ,=().]|-\\d|'([^'\\\\]|\\\\.)*'|`([^`\\\\]|\\\\.)*`)*\\))?$")

// checkColumns limits the number of columns, and keeps a type that came from a message's schema from injecting SQL.
func checkColumns(columns []column.Def, existing int) error {
	if total := len(columns) + existing; total > maxColumns {
		return fault.Skippablef("the table would have %d columns, and may grow to %d; add the ones that you need by hand",
			total, maxColumns)
	}
	for _, d := range columns {
		// One type parses as a name and at most one balanced bracket, with nothing left over.
		parsed := sqltext.Parse(d.Type)
		isOneType := typePattern.MatchString(d.Type) && len(parsed) <= 2 && parsed.String() == d.Type
		if d.Name == "" || !isOneType {
			return fault.Skippablef("cannot make a column %.100q of type %.100q", d.Name, d.Type)
		}
	}
	return nil
}

// Creatable returns the columns with types that the user may create on the server's release.
func (c *Client) Creatable(ctx context.Context, columns []column.Def) ([]column.Def, error) {
	err := c.Failover(ctx, func(server *inspect.Server) error {
		release, err := server.ReadRelease(ctx)
		if err == nil {
			columns = release.Creatable(columns)
		}
		return err
	})
	return columns, err
}

// Create creates the table unless it exists. In a database that is replicated, the table is replicated too.
func (c *Client) Create(ctx context.Context, name dbname.Table, columns []column.Def) error {
	if err := checkColumns(columns, 0); err != nil {
		return err
	}
	columns, err := c.Creatable(ctx, columns)
	if err != nil {
		return err
	}
	defer c.Invalidate(name)
	return c.http.Failover(ctx, func(e *transport.Endpoint) error {
		rows, err := e.Query(ctx, "SELECT [engine] FROM system.databases WHERE name = "+sqltext.Literal(name.Database))
		if err != nil {
			return err
		}
		sql := CreateSQL(name, columns)
		if engine := slices.Concat(rows...); slices.Contains(engine, "Replicated") || slices.Contains(engine, "Shared") {
			sql = createSQL(name, columns, "Replicated", dedup.ReplicatedWindow)
		} else if len(c.http.Endpoints) > 1 {
			return fault.Setupf("table.create would make %s on only one of the servers; "+
				"create it on each replica, or use a Replicated database", name)
		}
		if err := e.Exec(ctx, sql, nil); err != nil {
			return fmt.Errorf("table.create cannot create %s: %w", name, err)
		}
		return nil
	})
}
