package migrate

import (
	"regexp"
	"strings"
)

// These patterns keep the lines of a file, so that an error names the right one.
var (
	// clientText is what clickhouse-client prints around a statement and its result.
	clientText = regexp.MustCompile(`(?m)^([ \t]*[┌└┏┡┃├─].*|Row \d+:|Query id: .*|\d+ rows? in set\..*|Ok\.)$|^statement: |^(\w[\w.-]* ?)?:\) `)
	heading    = regexp.MustCompile(`(?m)^(?:statement|create_table_query)(\nCREATE )`)
	boxedLine  = regexp.MustCompile(`(?m)^[ \t]*(?:\d+\. )?│[ ↳](.*?)(?: *[↴ ]│)?$|(?: *│)$`)
	// escapedLine is a result in the format TabSeparated.
	escapedLine = regexp.MustCompile(`(?m)^(CREATE|ATTACH) [^'\n]*\\(n(\(|ENGINE|AS )|').*$`)
)

// statements cuts SQL, or the output of SHOW CREATE, into statements, with or without semicolons.
func statements(sql string) (all []tokens, err error) {
	sql = boxedLine.ReplaceAllString(heading.ReplaceAllString(clientText.ReplaceAllString(sql, ""), "$1"), "$1")
	sql = escapedLine.ReplaceAllStringFunc(sql, func(line string) string { return strings.ReplaceAll(unescape(line), "\n", " ") })
	rest, err := tokenize(sql)
	for len(rest) > 0 {
		if rest.eat(";") {
			continue
		}
		end := 1
		for end < len(rest) && !rest[end].is(";") && !rest.startsStatement(end) {
			end++
		}
		all = append(all, rest[:end])
		rest = rest[end:]
	}
	return all, err
}

// startsStatement reports whether a statement that bears on tables starts at an index, with no semicolon before it.
func (ts tokens) startsStatement(i int) bool {
	before, next := ts.at(i-1), ts.at(i+1)
	switch {
	case before.is("SHOW", "GRANT", "REVOKE", ",", "OR", "FOR", "AST", "SYNTAX"):
		return false
	case ts[i].is("CREATE", "ATTACH", "DROP", "DETACH", "ALTER", "RENAME", "EXCHANGE", "REPLACE", "UNDROP"):
		return next.is("TABLE", "TABLES", "VIEW", "DATABASE", "DICTIONARY", "NAMED") ||
			ts[i].is("CREATE", "ATTACH") && next.is("MATERIALIZED", "OR", "TEMPORARY", "WINDOW", "LIVE")
	}
	aloneOnItsLine := before.line < ts[i].line && next.line == ts[i].line && (ts.at(i+2).line != next.line || ts.at(i+2).is(";"))
	return ts[i].is("USE") && next.isName() && aloneOnItsLine
}

// swallowed returns the line of a second table or view within one statement, or 0. That is what a
// mistyped statement looks like after one that has no semicolon.
func (ts tokens) swallowed() int {
	if ts.at(0).is("GRANT", "REVOKE", "EXPLAIN") {
		return 0
	}
	own := 1
	for ts.at(own).is("CREATE", "OR", "REPLACE", "TEMPORARY", "MATERIALIZED", "STOP", "START", "REFRESH", "CANCEL", "WAIT") {
		own++
	}
	for i := own + 1; i < len(ts); i++ {
		verb, name := ts[i-1], ts.at(i+1)
		followsVerb := verb.line > ts[i-2].line && verb.isName() && !verb.is("TO", "INTO")
		isNamed := name.isName() && !name.is("FROM", "IN", "AND", "OR", "AS") && (name.is("IF") || ts.at(i+2).is("(", ".", "TO"))
		if verb.is("MATERIALIZED") && ts[i].is("VIEW") || ts[i].is("TABLE", "VIEW") && followsVerb && isNamed {
			return verb.line
		}
	}
	return 0
}

// bystander matches the start of a statement that has no bearing on where a Kafka table's rows go.
var bystander = regexp.MustCompile(`(?i)^(SELECT|WITH|INSERT|DELETE|UPDATE|TRUNCATE|OPTIMIZE|CHECK|SHOW|DESC|DESCRIBE|EXPLAIN|EXISTS|` +
	`SET|SYSTEM|GRANT|REVOKE|KILL|BACKUP|BEGIN|COMMIT|(CREATE|ATTACH|ALTER) DATABASE|(CREATE|ATTACH)( OR REPLACE)? VIEW|` +
	`(CREATE|ATTACH|ALTER|DROP|DETACH|RENAME)( OR REPLACE)? (DICTIONARY|FUNCTION|INDEX|USER|ROLE|QUOTA|(ROW )?POLICY|(SETTINGS )?PROFILE|` +
	`WORKLOAD|RESOURCE|TEMPORARY TABLE))\b`)

// start returns a statement's first words. It stops before any text in quotes, which may be a password.
func (ts tokens) start() string {
	const most = 6
	end := 1
	for end < min(len(ts), most) && (ts[end].isName() || ts[end].is(".")) {
		end++
	}
	return strings.TrimSpace(ts[0].raw + " " + ts[1:end].String())
}
