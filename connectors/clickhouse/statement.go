package clickhouse

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// Statement is a SELECT as a user wrote it, and its parameters in order of appearance.
type Statement struct {
	sql        string
	Parameters []Parameter
}

var (
	selectStart    = regexp.MustCompile(`(?i)^[\s(]*(SELECT|WITH|FROM)\b`)
	settingsClause = regexp.MustCompile(`(?i)\bSETTINGS\s+[\w"` + "`" + `]+\s*=`)
	placeholder    = regexp.MustCompile(`\{\s*([A-Za-z_]\w*)\s*:([^{}]*)\}`)
	heredocStart   = regexp.MustCompile(`^\$\w*\$`)
)

// ParseStatement finds the parameters of a SELECT. The rest of its syntax is for Explain to judge.
func ParseStatement(sql string) (Statement, error) {
	sql = strings.TrimPrefix(sql, "\uFEFF")
	code := strings.TrimRight(mask(sql), "; \t\r\n")
	s := Statement{sql: sql[:len(code)]}
	if !selectStart.MatchString(code) || strings.Contains(code, ";") {
		return s, errors.New("give one SELECT")
	}
	if settingsClause.MatchString(code) {
		return s, errors.New("a SETTINGS clause could lift the limits; put settings in the profile of the pipe's user")
	}
	for _, at := range placeholder.FindAllStringSubmatchIndex(code, -1) {
		p, err := newParameter(sql[at[2]:at[3]], strings.TrimSpace(sql[at[4]:at[5]]))
		if err != nil {
			return s, err
		}
		switch i := slices.IndexFunc(s.Parameters, func(o Parameter) bool { return o.Name == p.Name }); {
		case i < 0:
			s.Parameters = append(s.Parameters, p)
		case s.Parameters[i].Type != p.Type:
			return s, fmt.Errorf("the parameter %q is both %s and %s; give it one type", p.Name, s.Parameters[i].Type, p.Type)
		}
	}
	return s, nil
}

// mask overwrites comments with spaces and what is quoted with quotes, byte for byte.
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

// commentSize measures the comment that sql starts with. Comments nest.
func commentSize(sql string) int {
	for i, depth := 0, 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			i, depth = i+1, depth+1
		case "*/":
			if i, depth = i+1, depth-1; depth == 0 {
				return i + 1
			}
		}
	}
	return len(sql)
}

// heredocSize measures the $tag$...$tag$ that sql starts with, or returns 0.
func heredocSize(sql string) int {
	tag := heredocStart.FindString(sql)
	if end := strings.Index(sql[len(tag):], tag); end >= 0 {
		return end + 2*len(tag)
	}
	return 0
}
