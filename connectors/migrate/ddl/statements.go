package ddl

import (
	"regexp"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// These patterns match what clickhouse-client prints around SQL. Removing it keeps every line in its place, so that an
// error names the right one.
var (
	// clientText is a prompt, a border of a table, or a remark such as the query's id.
	clientText = regexp.MustCompile(`(?m)^([ \t]*[┌└┏┡┃├─].*|Row \d+:|Query id: .*|\d+ rows? in set\..*|Ok\.)$|` +
		`^statement: |^(\w[\w.-]* ?)?:\) `)
	// columnHeading is the name of the result's column, on the line above the statement.
	columnHeading = regexp.MustCompile(`(?m)^(?:statement|create_table_query)(\nCREATE )`)
	// boxedLine is a line of a result in a Pretty format.
	boxedLine = regexp.MustCompile(`(?m)^[ \t]*(?:\d+\. )?│[ ↳](.*?)(?: *[↴ ]│)?$|(?: *│)$`)
	// escapedLine is a result in the format TabSeparated.
	escapedLine = regexp.MustCompile(`(?m)^(CREATE|ATTACH) [^'\n]*\\(n(\(|ENGINE|AS )|').*$`)
)

func removeClientOutput(sql string) string {
	sql = clientText.ReplaceAllString(sql, "")
	sql = columnHeading.ReplaceAllString(sql, "$1")
	sql = boxedLine.ReplaceAllString(sql, "$1")
	return escapedLine.ReplaceAllStringFunc(sql, func(line string) string {
		return strings.ReplaceAll(sqltext.Unescape(line), "\n", " ")
	})
}

// Statements cuts SQL, or the output of SHOW CREATE, into statements. They need no semicolons between them.
func Statements(sql string) ([]Tokens, error) {
	rest, err := Tokenize(removeClientOutput(sql))
	if err != nil {
		return nil, err
	}
	var statements []Tokens
	for len(rest) > 0 {
		if rest.consume(";") {
			continue
		}
		end := 1
		for end < len(rest) && !rest[end].Is(";") && !rest.startsStatement(end) {
			end++
		}
		statements = append(statements, rest[:end])
		rest = rest[end:]
	}
	return statements, nil
}

// startsStatement reports whether a statement about tables starts at an index, although no semicolon precedes it.
func (ts Tokens) startsStatement(i int) bool {
	before, word, next := ts.at(i-1), ts[i], ts.at(i+1)
	switch {
	case before.Is("SHOW", "GRANT", "REVOKE", ",", "OR", "FOR", "AST", "SYNTAX"):
		// The word is part of another statement, such as SHOW CREATE TABLE or GRANT DROP VIEW.
		return false
	case word.Is("CREATE", "ATTACH") && next.Is("MATERIALIZED", "OR", "TEMPORARY", "WINDOW", "LIVE"):
		return true
	case word.Is("CREATE", "ATTACH", "DROP", "DETACH", "ALTER", "RENAME", "EXCHANGE", "REPLACE", "UNDROP"):
		return next.Is("TABLE", "TABLES", "VIEW", "DATABASE", "DICTIONARY", "NAMED")
	}
	// "use" may also be a column's name, so USE counts only with a line to itself.
	after := ts.at(i + 2)
	aloneOnItsLine := before.Line < word.Line && next.Line == word.Line && (after.Line != next.Line || after.Is(";"))
	return word.Is("USE") && next.IsName() && aloneOnItsLine
}

// wordsBeforeObject may stand between a statement's first word and its TABLE or VIEW.
var wordsBeforeObject = []string{
	"CREATE", "OR", "REPLACE", "TEMPORARY", "MATERIALIZED", "STOP", "START", "REFRESH", "CANCEL", "WAIT",
}

// MistypedStatementLine returns the line at which a second statement about a table or a view seems to start inside
// this one, or 0. That happens when a statement has no semicolon, and the first word of the next is mistyped.
func (ts Tokens) MistypedStatementLine() int {
	if ts.at(0).Is("GRANT", "REVOKE", "EXPLAIN") {
		return 0
	}
	ownObject := 1
	for ts.at(ownObject).Is(wordsBeforeObject...) {
		ownObject++
	}
	for i := ownObject + 1; i < len(ts); i++ {
		verb, name := ts[i-1], ts.at(i+1)
		verbStartsLine := verb.Line > ts[i-2].Line && verb.IsName() && !verb.Is("TO", "INTO")
		nameFollows := name.IsName() && !name.Is("FROM", "IN", "AND", "OR", "AS") &&
			(name.Is("IF") || ts.at(i+2).Is("(", ".", "TO"))
		isMaterializedView := verb.Is("MATERIALIZED") && ts[i].Is("VIEW")
		if isMaterializedView || (ts[i].Is("TABLE", "VIEW") && verbStartsLine && nameFollows) {
			return verb.Line
		}
	}
	return 0
}

var unrelatedStatement = regexp.MustCompile(`(?i)^(` +
	`SELECT|WITH|INSERT|DELETE|UPDATE|TRUNCATE|OPTIMIZE|CHECK|SHOW|DESC|DESCRIBE|EXPLAIN|EXISTS|` +
	`SET|SYSTEM|GRANT|REVOKE|KILL|BACKUP|BEGIN|COMMIT|(CREATE|ATTACH|ALTER) DATABASE|(CREATE|ATTACH)( OR REPLACE)? VIEW|` +
	`(CREATE|ATTACH|ALTER|DROP|DETACH|RENAME)( OR REPLACE)? ` +
	`(DICTIONARY|FUNCTION|INDEX|USER|ROLE|QUOTA|(ROW )?POLICY|(SETTINGS )?PROFILE|WORKLOAD|RESOURCE|TEMPORARY TABLE))\b`)

// UnrelatedKind returns the kind of a statement that cannot affect where a Kafka table's rows go, such as
// "CREATE USER". For any other statement it returns "".
func (ts Tokens) UnrelatedKind() string { return unrelatedStatement.FindString(ts.FirstWords()) }

// FirstWords returns the start of a statement, for a message. It stops before any string, which may be a password.
func (ts Tokens) FirstWords() string {
	const maxTokens = 6
	end := 1
	for end < min(len(ts), maxTokens) && (ts[end].IsName() || ts[end].Is(".")) {
		end++
	}
	return strings.TrimSpace(ts[0].Raw + " " + ts[1:end].String())
}
