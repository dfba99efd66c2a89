package query

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

var heredocStart = regexp.MustCompile(`^\$\w*\$`)

// mask overwrites comments with spaces, and quoted text with its quote character. The result has the same length, so a
// position in it is also a position in sql.
func mask(sql string) string {
	var code strings.Builder
	for code.Len() < len(sql) {
		switch rest := sql[code.Len():]; {
		case strings.ContainsRune("'\"`", rune(rest[0])):
			_, size := sqltext.Unquote(rest)
			code.WriteString(strings.Repeat(rest[:1], size))
		case slices.Contains([]string{"--", "//", "# ", "#!"}, rest[:min(2, len(rest))]):
			line, _, _ := strings.Cut(rest, "\n")
			code.WriteString(strings.Repeat(" ", len(line)))
		case strings.HasPrefix(rest, "/*"):
			code.WriteString(strings.Repeat(" ", commentSize(rest)))
		case rest[0] == '$' && heredocSize(rest) > 0:
			code.WriteString(strings.Repeat("'", heredocSize(rest)))
		default:
			code.WriteByte(rest[0])
		}
	}
	return code.String()
}

// commentSize returns the length of the block comment that sql starts with. Such comments can be nested.
func commentSize(sql string) int {
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(sql)
}

// heredocSize returns the length of the $tag$...$tag$ that sql starts with, or 0.
func heredocSize(sql string) int {
	tag := heredocStart.FindString(sql)
	if end := strings.Index(sql[len(tag):], tag); end >= 0 {
		return end + 2*len(tag)
	}
	return 0
}
