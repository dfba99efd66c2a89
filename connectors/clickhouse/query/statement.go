package query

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
)

// ParseStatement finds the parameters of a SELECT. It leaves the rest of the syntax for Explain to check.
func ParseStatement(sql string) (Statement, error) {
	sql = strings.TrimPrefix(sql, "\uFEFF")
	code := strings.TrimRight(sqltext.Mask(sql), "; \t\r\n")
	s := Statement{sql: sql[:len(code)]}
	if !selectStart.MatchString(code) || strings.Contains(code, ";") {
		return s, errors.New("give one SELECT")
	}
	if settingsClause.MatchString(code) {
		return s, errors.New("a SETTINGS clause could lift the limits; put settings in the profile of the pipe's user")
	}
	for _, at := range placeholder.FindAllStringSubmatchIndex(code, -1) {
		// These are read from the original, because a type such as an Enum may have quoted text.
		name, typ := sql[at[2]:at[3]], strings.TrimSpace(sql[at[4]:at[5]])
		p, err := newParameter(name, typ)
		if err != nil {
			return s, err
		}
		earlier := slices.IndexFunc(s.Parameters, func(other Parameter) bool { return other.Name == name })
		if earlier < 0 {
			s.Parameters = append(s.Parameters, p)
		} else if earlierType := s.Parameters[earlier].Type; earlierType != typ {
			return s, fmt.Errorf("the parameter %q is both %s and %s; give it one type", name, earlierType, typ)
		}
	}
	return s, nil
}
