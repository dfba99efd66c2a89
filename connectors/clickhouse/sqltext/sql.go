package sqltext

import (
	"regexp"
	"slices"
	"strings"

	"millrace/internal/dbname"
)

func quote(text, mark string) string {
	return mark + strings.NewReplacer(`\`, `\\`, mark, `\`+mark, "\x00", `\0`, "\n", `\n`).Replace(text) + mark
}

func Identifier(name string) string { return quote(name, "`") }

func Literal(text string) string { return quote(text, "'") }

func Literals(texts []string) string { return Join(texts, Literal) }

func TableSQL(n dbname.Table) string { return Identifier(n.Database) + "." + Identifier(n.Name) }

func Join[T any](items []T, sql func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = sql(item)
	}
	return strings.Join(texts, ", ")
}

// Expr is a run of SQL as the server formats it: one line, no comments, keywords in capitals.
type Expr []Term

type Term struct {
	Kind termKind
	// Text is without quotes and escapes. For a group it is the opening bracket.
	Text   string
	Inside Expr
	// Source starts at this term and runs to the end of the statement. size is the term's share.
	Source string
	size   int
}

type termKind int

const (
	termSign termKind = iota
	TermWord
	TermQuotedName
	termNumber
	TermString
	TermGroup
)

var (
	wordPattern   = regexp.MustCompile(`^[A-Za-z_][\w$]*`)
	numberPattern = regexp.MustCompile(`^\d+(\.\d*)?(e[+-]?\d+)?`)
)

func Parse(sql string) Expr {
	e, _ := parseGroup(sql)
	return e
}

// parseGroup reads up to and including the first bracket that it did not open.
func parseGroup(sql string) (e Expr, rest string) {
	for {
		if sql = strings.TrimLeft(sql, " \t\r\n"); sql == "" {
			return e, ""
		}
		t := Term{Source: sql, size: 1, Text: sql[:1]}
		switch sql[0] {
		case ')', ']':
			return e, sql[1:]
		case '(', '[':
			t.Inside, rest = parseGroup(sql[1:])
			t.Kind, t.size = TermGroup, len(sql)-len(rest)
		case '\'':
			t.Kind = TermString
			t.Text, t.size = Unquote(sql)
		case '`', '"':
			t.Kind = TermQuotedName
			t.Text, t.size = Unquote(sql)
		default:
			if word := wordPattern.FindString(sql); word != "" {
				t.Kind, t.Text, t.size = TermWord, word, len(word)
			} else if digits := numberPattern.FindString(sql); digits != "" {
				t.Kind, t.Text, t.size = termNumber, digits, len(digits)
			}
		}
		e, sql = append(e, t), sql[t.size:]
	}
}

func Unquote(sql string) (text string, size int) {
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
func (e Expr) String() string {
	if len(e) == 0 {
		return ""
	}
	first, last := e[0], e[len(e)-1]
	return first.Source[:len(first.Source)-len(last.Source)+last.size]
}

// At returns an empty term for an index out of range.
func (e Expr) At(i int) Term {
	if i < 0 || i >= len(e) {
		return Term{}
	}
	return e[i]
}

// Is compares with keywords and signs, never with what was quoted.
func (t Term) Is(texts ...string) bool {
	return (t.Kind == TermWord || t.Kind == termSign) && slices.Contains(texts, t.Text)
}

func (t Term) IsName() bool { return t.Kind == TermWord || t.Kind == TermQuotedName }

func (t Term) IsCall() bool { return t.Kind == TermWord && strings.HasPrefix(t.Source[t.size:], "(") }

// Split cuts at the commas outside any bracket.
func (e Expr) Split() []Expr {
	var items []Expr
	for len(e) > 0 {
		end := slices.IndexFunc(e, func(t Term) bool { return t.Is(",") })
		if end < 0 {
			return append(items, e)
		}
		items, e = append(items, e[:end]), e[end+1:]
	}
	return items
}

// Clauses cuts e at the keywords, and returns what follows each. A word where an operand is due
// is a column of that name.
func (e Expr) Clauses(keywords ...string) map[string]Expr {
	found := map[string]Expr{}
	keyword, start := "", 0
	for i, t := range e {
		before := e.At(i - 1)
		operandDue := i > 0 && (before.Kind == termSign || before.Is("BY", "AND", "OR", "NOT", "WHERE")) ||
			i == start && keyword != "" && keyword != "EPHEMERAL"
		if _, again := found[t.Text]; t.Is(keywords...) && !operandDue && !again && t.Text != keyword {
			found[keyword] = e[start:i]
			keyword, start = t.Text, i+1
		}
	}
	found[keyword] = e[start:]
	return found
}

// Each visits e and the inside of every bracket in it.
func (e Expr) Each(visit func(Expr)) {
	visit(e)
	for _, t := range e {
		if t.Kind == TermGroup {
			t.Inside.Each(visit)
		}
	}
}

// Names returns whatever may name a column. Of a.b that is a, b and a.b.
func (e Expr) Names() []string {
	var names []string
	e.Each(func(e Expr) {
		for i, t := range e {
			if t.IsName() && !t.IsCall() {
				names = append(names, t.Text)
				if e.At(i+1).Is(".") && e.At(i+2).IsName() {
					names = append(names, t.Text+"."+e[i+2].Text)
				}
			}
		}
	})
	return names
}

// Calls returns the functions that e calls, with the two that SQL writes without brackets.
func (e Expr) Calls() []string {
	var calls []string
	e.Each(func(e Expr) {
		for _, t := range e {
			if t.IsCall() || t.Kind == TermWord && (strings.EqualFold(t.Text, "current_timestamp") || strings.EqualFold(t.Text, "current_date")) {
				calls = append(calls, t.Text)
			}
		}
	})
	return calls
}
