package clickhouse

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/column"
)

func quote(text, mark string) string {
	return mark + strings.NewReplacer(`\`, `\\`, mark, `\`+mark, "\x00", `\0`, "\n", `\n`).Replace(text) + mark
}

func identifier(name string) string { return quote(name, "`") }

func literal(text string) string { return quote(text, "'") }

func literals(texts []string) string { return join(texts, literal) }

func tableSQL(n column.TableName) string { return identifier(n.Database) + "." + identifier(n.Name) }

func join[T any](items []T, sql func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = sql(item)
	}
	return strings.Join(texts, ", ")
}

// expr is a run of SQL as the server formats it: one line, no comments, keywords in capitals.
type expr []term

type term struct {
	kind termKind
	// text is without quotes and escapes. For a group it is the opening bracket.
	text   string
	inside expr
	// source starts at this term and runs to the end of the statement. size is the term's share.
	source string
	size   int
}

type termKind int

const (
	termSign termKind = iota
	termWord
	termQuotedName
	termNumber
	termString
	termGroup
)

var (
	wordPattern   = regexp.MustCompile(`^[A-Za-z_][\w$]*`)
	numberPattern = regexp.MustCompile(`^\d+(\.\d*)?(e[+-]?\d+)?`)
)

func parse(sql string) expr {
	e, _ := parseGroup(sql)
	return e
}

// parseGroup reads up to and including the first bracket that it did not open.
func parseGroup(sql string) (e expr, rest string) {
	for {
		if sql = strings.TrimLeft(sql, " \t\r\n"); sql == "" {
			return e, ""
		}
		t := term{source: sql, size: 1, text: sql[:1]}
		switch sql[0] {
		case ')', ']':
			return e, sql[1:]
		case '(', '[':
			t.inside, rest = parseGroup(sql[1:])
			t.kind, t.size = termGroup, len(sql)-len(rest)
		case '\'':
			t.kind = termString
			t.text, t.size = unquote(sql)
		case '`', '"':
			t.kind = termQuotedName
			t.text, t.size = unquote(sql)
		default:
			if word := wordPattern.FindString(sql); word != "" {
				t.kind, t.text, t.size = termWord, word, len(word)
			} else if digits := numberPattern.FindString(sql); digits != "" {
				t.kind, t.text, t.size = termNumber, digits, len(digits)
			}
		}
		e, sql = append(e, t), sql[t.size:]
	}
}

func unquote(sql string) (text string, size int) {
	var out []byte
	for i := 1; i < len(sql); i++ {
		c := sql[i]
		if c == sql[0] {
			return string(out), i + 1
		}
		if c == '\\' && i+1 < len(sql) {
			i++
			c = sql[i]
			if at := strings.IndexByte("0bfnrt", c); at >= 0 {
				c = "\x00\b\f\n\r\t"[at]
			}
		}
		out = append(out, c)
	}
	return string(out), len(sql)
}

// String returns the SQL as the server wrote it.
func (e expr) String() string {
	if len(e) == 0 {
		return ""
	}
	first, last := e[0], e[len(e)-1]
	return first.source[:len(first.source)-len(last.source)+last.size]
}

// at returns an empty term for an index out of range.
func (e expr) at(i int) term {
	if i < 0 || i >= len(e) {
		return term{}
	}
	return e[i]
}

// is compares with keywords and signs, never with what was quoted.
func (t term) is(texts ...string) bool {
	return (t.kind == termWord || t.kind == termSign) && slices.Contains(texts, t.text)
}

func (t term) isName() bool { return t.kind == termWord || t.kind == termQuotedName }

func (t term) isCall() bool { return t.kind == termWord && strings.HasPrefix(t.source[t.size:], "(") }

// split cuts at the commas outside any bracket.
func (e expr) split() []expr {
	var items []expr
	for len(e) > 0 {
		end := slices.IndexFunc(e, func(t term) bool { return t.is(",") })
		if end < 0 {
			return append(items, e)
		}
		items, e = append(items, e[:end]), e[end+1:]
	}
	return items
}

// clauses cuts e at the keywords, and returns what follows each. A word where an operand is due
// is a column of that name.
func (e expr) clauses(keywords ...string) map[string]expr {
	found := map[string]expr{}
	keyword, start := "", 0
	for i, t := range e {
		before := e.at(i - 1)
		operandDue := i > 0 && (before.kind == termSign || before.is("BY", "AND", "OR", "NOT", "WHERE")) ||
			i == start && keyword != "" && keyword != "EPHEMERAL"
		if _, again := found[t.text]; t.is(keywords...) && !operandDue && !again && t.text != keyword {
			found[keyword] = e[start:i]
			keyword, start = t.text, i+1
		}
	}
	found[keyword] = e[start:]
	return found
}

// each visits e and the inside of every bracket in it.
func (e expr) each(visit func(expr)) {
	visit(e)
	for _, t := range e {
		if t.kind == termGroup {
			t.inside.each(visit)
		}
	}
}

// names returns whatever may name a column. Of a.b that is a, b and a.b.
func (e expr) names() []string {
	var names []string
	e.each(func(e expr) {
		for i, t := range e {
			if t.isName() && !t.isCall() {
				names = append(names, t.text)
				if e.at(i+1).is(".") && e.at(i+2).isName() {
					names = append(names, t.text+"."+e[i+2].text)
				}
			}
		}
	})
	return names
}

// calls returns the functions that e calls, with the two that SQL writes without brackets.
func (e expr) calls() []string {
	var calls []string
	e.each(func(e expr) {
		for _, t := range e {
			if t.isCall() || t.kind == termWord && (strings.EqualFold(t.text, "current_timestamp") || strings.EqualFold(t.text, "current_date")) {
				calls = append(calls, t.text)
			}
		}
	})
	return calls
}
