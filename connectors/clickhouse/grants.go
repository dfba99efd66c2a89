package clickhouse

import (
	"context"
	"fmt"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// checkGrants has the server plan what an insert and a dry run would do, and returns its first
// complaint about a grant. Those of the look itself have been tried by then.
func (l TableState) checkGrants(ctx context.Context) error {
	var statements []string
	for _, c := range l.Table.Columns[:min(1, len(l.Table.Columns))] {
		statements = append(statements, fmt.Sprintf("EXPLAIN PIPELINE INSERT INTO %s (%s) SELECT defaultValueOfTypeName(%s)",
			sqltext.TableSQL(l.Table.Name), sqltext.Identifier(c.Name), sqltext.Literal(c.Type)))
	}
	for _, n := range l.survey.nodes {
		// A view without a definer runs as the user who inserts.
		if n.isView() && n.cluster == "" && !strings.Contains(n.text, " SQL SECURITY ") {
			statements = append(statements, "EXPLAIN "+n.query.String())
		}
	}
	if !l.endpoint.opts.AtLeastOnce {
		statements = append(statements, "SELECT * FROM format(TSV, 'n UInt8', '1')", "SELECT name FROM system.parts WHERE database = ''")
	}
	for _, sql := range statements {
		if _, err := l.endpoint.exec(ctx, sql); hasCode(err, codeAccessDenied) || IsTooManyQueries(err) {
			return err
		}
	}
	return nil
}
