package ddl

import (
	"regexp"
	"slices"
	"strings"
)

// Token is a word, a quoted text, a sign, or an opening bracket with everything inside it.
type Token struct {
	// Raw is the token as SQL, and Text is the same without quotes and escapes.
	Raw, Text string
	// Inside holds the tokens between the brackets.
	Inside Tokens
	Line   int
	// afterSpace is set if white space or a comment came before the token.
	afterSpace bool
}

// Is reports whether the token is one of some keywords or signs, in any letter case. A quoted token is never one.
func (t Token) Is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t.Raw, word) })
}

var (
	nameStart      = regexp.MustCompile("^[\\pL_\"`]")
	digitsThenName = regexp.MustCompile(`^\d+[\pL_]`)
)

// IsName reports whether the token may be a name, with or without quotes.
func (t Token) IsName() bool { return nameStart.MatchString(t.Raw) }

// isTableName also accepts a name such as 2024_events, as ClickHouse does.
func (t Token) isTableName() bool { return t.IsName() || digitsThenName.MatchString(t.Raw) }

// Tokens is a statement, or a part of one.
type Tokens []Token

// String returns the tokens as SQL on one line, without comments.
func (ts Tokens) String() string {
	var b strings.Builder
	for i, t := range ts {
		if t.afterSpace && i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(t.Raw)
		switch {
		case t.Is("("):
			b.WriteString(t.Inside.String() + ")")
		case t.Is("["):
			b.WriteString(t.Inside.String() + "]")
		}
	}
	return b.String()
}

// at returns the token at an index, or an empty token if the index is out of range.
func (ts Tokens) at(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

// from returns the tokens from an index on, or none if the index is past the end.
func (ts Tokens) from(i int) Tokens { return ts[min(i, len(ts)):] }

// index returns where the first of some words is, outside any bracket. If none is there, it returns the length.
func (ts Tokens) index(words ...string) int {
	if i := slices.IndexFunc(ts, func(t Token) bool { return t.Is(words...) }); i >= 0 {
		return i
	}
	return len(ts)
}

// consume removes a sequence of words from the start, and reports whether it was there.
func (ts *Tokens) consume(words ...string) bool {
	for i, word := range words {
		if !ts.at(i).Is(word) {
			return false
		}
	}
	*ts = ts.from(len(words))
	return true
}

// split cuts at the commas outside any bracket, and leaves out empty items.
func (ts Tokens) split() (items []Tokens) {
	for len(ts) > 0 {
		end := ts.index(",")
		if end > 0 {
			items = append(items, ts[:end])
		}
		ts = ts.from(end + 1)
	}
	return items
}

// cutDottedName reads a name such as a.b from the start, and returns what follows it.
func (ts Tokens) cutDottedName() (name string, rest Tokens) {
	name = ts.at(0).Text
	rest = ts.from(1)
	for rest.at(0).Is(".") && rest.at(1).IsName() {
		name += "." + rest[1].Text
		rest = rest[2:]
	}
	return name, rest
}
