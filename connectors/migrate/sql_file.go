package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"millrace/connectors/migrate/ddl"
)

// readSQL applies a file's statements to the catalog. Each one is applied, noted as skipped, or reported as an error.
func (im *importer) readSQL(f File) {
	at := func(line int) string { return fmt.Sprintf("%s:%d", f.Name, line) }
	statements, err := ddl.Statements(im.withoutRollbacks(f))
	if syntax, ok := errors.AsType[*ddl.SyntaxError](err); ok {
		im.fail(at(syntax.Line), "SQL", syntax.Cause)
	}
	im.catalog.Database = im.Database
	var unrelated []string
	for _, statement := range statements {
		line := statement[0].Line
		err := im.catalog.Apply(statement, at(line))
		mistypedLine := statement.MistypedStatementLine()
		switch {
		case mistypedLine > 0 && !errors.Is(err, ddl.ErrNotUnderstood):
			im.fail(at(mistypedLine), "SQL", "a statement that is not understood seems to start here; "+
				"correct it, and end the one before it with a semicolon")
		case errors.Is(err, ddl.ErrUnrelated):
			unrelated = append(unrelated, fmt.Sprintf("%s at line %d", statement.UnrelatedKind(), line))
		case errors.Is(err, ddl.ErrUnknownTable), errors.Is(err, ddl.ErrViewExists):
			im.note("%s: %s is passed over: %v.", at(line), statement.FirstWords(), err)
		case err != nil:
			im.fail(at(line), fmt.Sprintf("%.80s", statement.FirstWords()), err.Error())
		}
	}
	if len(unrelated) > 0 {
		im.note("%s: passed over, since they define no table or materialized view: %s.",
			f.Name, strings.Join(unrelated, ", "))
	}
}

var (
	// rollbackFile matches the names that golang-migrate, Diesel and Flyway give to a migration's rollback.
	rollbackFile = regexp.MustCompile(`(^|[/.])(?i:down\.sql)$|(^|/)U\d[\d._]*__[^/]*$`)
	// direction matches the comment with which goose, sql-migrate and dbmate start each half of a migration.
	direction = regexp.MustCompile(`(?i)^\s*--\s*(?:\+goose\s+|\+migrate\s+|migrate:)(up|down)\b`)
)

// withoutRollbacks blanks the lines that undo a migration. Their DROP would hide a view that is still on the server.
func (im *importer) withoutRollbacks(f File) string {
	if rollbackFile.MatchString(f.Name) {
		im.note("%s is passed over: by its name, it undoes a migration.", f.Name)
		return ""
	}
	lines := strings.Split(f.Text, "\n")
	down := false
	for i, line := range lines {
		if found := direction.FindStringSubmatch(line); found != nil {
			down = strings.EqualFold(found[1], "down")
			if down {
				im.note("%s:%d: the statements that undo the migration are passed over.", f.Name, i+1)
			}
		}
		if down {
			lines[i] = ""
		}
	}
	return strings.Join(lines, "\n")
}
