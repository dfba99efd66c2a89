package migrate

import (
	"regexp"
	"slices"
	"strings"
)

// The import needs only the outline of a statement, and leaves types and queries as they were written.
// A full parser would refuse whatever syntax is newer than itself.

// token is a word, a quoted text, a sign, or a bracket with all that is inside it.
type token struct {
	// raw is as written, though with plain quotes, and text is without quotes and escapes.
	raw, text string
	inside    tokens
	// spaced is set after a space or a comment.
	spaced bool
	line   int
}

type tokens []token

// is compares with keywords and signs, in any letter case, and never with what was quoted.
func (t token) is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t.raw, word) })
}

var nameStart = regexp.MustCompile("^[\\pL_\"`]")

func (t token) isName() bool { return nameStart.MatchString(t.raw) }

var startsWithDigit = regexp.MustCompile(`^\d+[\pL_]`)

// isTableName also takes a name such as 2024_events, as ClickHouse does.
func (t token) isTableName() bool { return t.isName() || startsWithDigit.MatchString(t.raw) }

// at returns an empty token for an index out of range.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

// from returns the tokens from an index on, or none.
func (ts tokens) from(i int) tokens { return ts[min(i, len(ts)):] }

// find returns the index of the first of some words outside any bracket, or the length.
func (ts tokens) find(words ...string) int {
	if i := slices.IndexFunc(ts, func(t token) bool { return t.is(words...) }); i >= 0 {
		return i
	}
	return len(ts)
}

// eat drops the words from the start, if all are there.
func (ts *tokens) eat(words ...string) bool {
	for i, word := range words {
		if !ts.at(i).is(word) {
			return false
		}
	}
	*ts = ts.from(len(words))
	return true
}

// split cuts at the commas outside any bracket.
func (ts tokens) split() (items []tokens) {
	for len(ts) > 0 {
		end := ts.find(",")
		if end > 0 {
			items = append(items, ts[:end])
		}
		ts = ts.from(end + 1)
	}
	return items
}

// mentions reports whether a name occurs at any depth.
func (ts tokens) mentions(name string) bool {
	return slices.ContainsFunc(ts, func(t token) bool { return t.isName() && t.text == name || t.inside.mentions(name) })
}

// fromClause returns the index of a query's FROM, or the length. It passes over a column of that name, and IS DISTINCT FROM.
func (ts tokens) fromClause() int {
	for i, t := range ts {
		next := ts.at(i + 1)
		startsTable := next.is("(") || next.isTableName() && !next.is("AS", "FROM")
		if t.is("FROM") && startsTable && !ts.at(i-1).is("AS", ".", "DISTINCT") {
			return i
		}
	}
	return len(ts)
}

// selectsAll reports whether a query may take columns without naming them, as * and COLUMNS do.
func (ts tokens) selectsAll() bool {
	for i, t := range ts {
		before := ts.at(i - 1)
		isStar := t.is("*") && (i == 0 || before.is("SELECT", "DISTINCT", "ALL", ",", ".") || ts.at(i+1).is("FROM", ",", "EXCEPT", "REPLACE", "APPLY"))
		if isStar || t.is("COLUMNS") || t.inside.selectsAll() {
			return true
		}
	}
	return false
}

// String gives the tokens on one line, without comments.
func (ts tokens) String() string {
	var b strings.Builder
	for i, t := range ts {
		if t.spaced && i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(t.raw)
		if t.inside != nil {
			b.WriteString(t.inside.String() + map[string]string{"(": ")", "[": "]"}[t.raw])
		}
	}
	return b.String()
}

// dotted reads a name such as a.b from the start, and returns what follows it.
func (ts tokens) dotted() (name string, rest tokens) {
	name, rest = ts.at(0).text, ts.from(1)
	for rest.at(0).is(".") && rest.at(1).isName() {
		name, rest = name+"."+rest[1].text, rest[2:]
	}
	return name, rest
}

func quoteWith(mark, text string) string {
	return mark + strings.NewReplacer(`\`, `\\`, mark, `\`+mark, "\n", `\n`).Replace(text) + mark
}

func quoteName(name string) string { return quoteWith("`", name) }
