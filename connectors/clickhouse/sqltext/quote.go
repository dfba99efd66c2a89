package sqltext

import (
	"strings"

	"millrace/internal/dbname"
)

// Identifier quotes the name of a database, a table or a column.
func Identifier(name string) string { return quote(name, "`") }

// Literal quotes a string.
func Literal(text string) string { return quote(text, "'") }

// Literals quotes each string, and puts commas between them.
func Literals(texts []string) string { return Join(texts, Literal) }

// TableName quotes a table's name together with its database.
func TableName(table dbname.Table) string {
	return Identifier(table.Database) + "." + Identifier(table.Name)
}

// Join turns each item into SQL, and puts commas between them.
func Join[T any](items []T, sql func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = sql(item)
	}
	return strings.Join(texts, ", ")
}

func quote(text, mark string) string {
	escaper := strings.NewReplacer(`\`, `\\`, mark, `\`+mark, "\x00", `\0`, "\n", `\n`)
	return mark + escaper.Replace(text) + mark
}
