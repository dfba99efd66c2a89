package migrate

import (
	"regexp"
	"strings"
)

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
	lines, down := strings.Split(f.Text, "\n"), false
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
