package sqltext

import (
	"slices"
	"strings"
)

// Expr is the outline of a SQL text: its terms in order, with each bracket nested. Its methods expect SQL as the server
// prints it, with keywords in capitals and no space between a function's name and its bracket.
type Expr []Term

// Term is a token other than white space and comments, or a bracket with everything inside it.
type Term struct {
	Kind Kind
	// Text is the term without its quotes and escapes. For a Group it is the opening bracket.
	Text string
	// Inside holds the terms between the brackets of a Group.
	Inside Expr
	// Source is the parsed SQL from the start of this term on. The term itself is its first size bytes.
	Source string
	size   int
}

// Parse returns the outline of the given SQL. It never fails: a bracket or a quote that is not closed runs to the end,
// and a closing bracket that was never opened ends the outline.
func Parse(sql string) Expr {
	e, _ := parseGroup(sql, 0)
	return e
}

// parseGroup reads from an offset up to the first closing bracket that it did not open.
// It returns the terms, and the offset after that bracket.
func parseGroup(sql string, offset int) (e Expr, end int) {
	for offset < len(sql) {
		token := TokenAt(sql, offset)
		offset = token.End
		if token.Kind == Space || token.Kind == Comment {
			continue
		}
		term := Term{Kind: token.Kind, Text: token.Text, Source: sql[token.Start:]}
		switch {
		case term.Is(")", "]"):
			return e, offset
		case term.Is("(", "["):
			term.Kind = Group
			term.Inside, offset = parseGroup(sql, offset)
		}
		term.size = offset - token.Start
		e = append(e, term)
	}
	return e, offset
}

// Is reports whether the term is one of the given keywords or signs. A quoted term is never one.
func (t Term) Is(texts ...string) bool {
	return (t.Kind == Word || t.Kind == Sign) && slices.Contains(texts, t.Text)
}

// IsName reports whether the term may be a name, with or without quotes.
func (t Term) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// IsCall reports whether the term is the name of a function that is called.
func (t Term) IsCall() bool { return t.Kind == Word && strings.HasPrefix(t.Source[t.size:], "(") }

// String returns the SQL from the first term to the last, exactly as it was written.
// Digests in etcd are computed from it, so its output must not change between releases.
func (e Expr) String() string {
	if len(e) == 0 {
		return ""
	}
	first, last := e[0], e[len(e)-1]
	lastStart := len(first.Source) - len(last.Source)
	return first.Source[:lastStart+last.size]
}

// At returns the term at an index, or an empty term if the index is out of range.
func (e Expr) At(i int) Term {
	if i < 0 || i >= len(e) {
		return Term{}
	}
	return e[i]
}

// Split cuts e at the commas that are outside any bracket.
func (e Expr) Split() []Expr {
	var items []Expr
	for len(e) > 0 {
		comma := slices.IndexFunc(e, func(t Term) bool { return t.Is(",") })
		if comma < 0 {
			return append(items, e)
		}
		items = append(items, e[:comma])
		e = e[comma+1:]
	}
	return items
}

// Clauses cuts e at the first use of each keyword, and returns what follows each. What comes before the first keyword
// is under "". Where an operand must come, a word is a column's name even if it is spelled like a keyword.
func (e Expr) Clauses(keywords ...string) map[string]Expr {
	clauses := map[string]Expr{}
	keyword := ""
	start := 0
	for i, t := range e {
		_, seen := clauses[t.Text]
		if !t.Is(keywords...) || seen || t.Text == keyword {
			continue
		}
		// Every clause but EPHEMERAL has something after its keyword.
		opensClause := i == start && keyword != "" && keyword != "EPHEMERAL"
		followsOperator := i > 0 && (e[i-1].Kind == Sign || e[i-1].Is("BY", "AND", "OR", "NOT", "WHERE"))
		if opensClause || followsOperator {
			continue
		}
		clauses[keyword] = e[start:i]
		keyword = t.Text
		start = i + 1
	}
	clauses[keyword] = e[start:]
	return clauses
}

// Each visits e, and then the inside of every bracket in it at any depth.
func (e Expr) Each(visit func(Expr)) {
	visit(e)
	for _, t := range e {
		if t.Kind == Group {
			t.Inside.Each(visit)
		}
	}
}

// Names returns everything in e that may name a column. For a.b, that is a, a.b and b.
func (e Expr) Names() []string {
	var names []string
	e.Each(func(e Expr) {
		for i, t := range e {
			if !t.IsName() || t.IsCall() {
				continue
			}
			names = append(names, t.Text)
			if e.At(i+1).Is(".") && e.At(i+2).IsName() {
				names = append(names, t.Text+"."+e[i+2].Text)
			}
		}
	})
	return names
}

// Calls returns the names of the functions that e calls.
func (e Expr) Calls() []string {
	var calls []string
	e.Each(func(e Expr) {
		for _, t := range e {
			if t.IsCall() || t.isCallWithoutBrackets() {
				calls = append(calls, t.Text)
			}
		}
	})
	return calls
}

func (t Term) isCallWithoutBrackets() bool {
	return t.Kind == Word && (strings.EqualFold(t.Text, "current_timestamp") || strings.EqualFold(t.Text, "current_date"))
}
