// Package sqltext reads and writes the text of ClickHouse SQL. It holds Millrace's only SQL tokenizer, an outline
// parser on top of it, and the quoting of names and strings. It knows no grammar, so syntax that is newer than
// Millrace does not make it fail.
package sqltext

import (
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Kind says what a Token or a Term is.
type Kind int

const (
	// Sign is one character that starts no other token, such as an operator, a comma or a bracket.
	Sign Kind = iota
	// Word is a keyword, or a name without quotes. A name may start with digits, as 2024_events does.
	Word
	// QuotedName is a name in backticks, double quotes or curly double quotes.
	QuotedName
	// Number is a decimal number without its sign.
	Number
	// String is a string literal: in single quotes, in curly single quotes, in hexadecimal, or a heredoc.
	String
	// Space is a run of white space, Unicode's included.
	Space
	// Comment is a block comment, or a line comment without its line break.
	Comment
	// Group is a bracket with everything inside it. Only a Term has this kind.
	Group
)

// Token is one lexical unit of SQL.
type Token struct {
	Kind Kind
	// Text is the token without its quotes and escapes.
	Text string
	// Start and End are byte offsets. The token was written as sql[Start:End].
	Start, End int
	// Unclosed is set for a quote or a block comment that is never closed. Such a token runs to the end of the SQL.
	Unclosed bool
}

// Tokens splits SQL where ClickHouse's lexer does. Every byte is in exactly one token.
func Tokens(sql string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for offset := 0; offset < len(sql); {
			token := TokenAt(sql, offset)
			if !yield(token) {
				return
			}
			offset = token.End
		}
	}
}

// TokenAt reads the token that starts at an offset, which must be less than len(sql).
func TokenAt(sql string, offset int) Token {
	token := firstToken(sql[offset:])
	token.Start = offset
	token.End += offset
	return token
}

// Mask returns a text of the same length as sql in which only code is left to read, so that a search in it finds
// nothing inside a comment or quotes. Comments and white space become spaces, each byte of a string becomes a single
// quote, and each byte of a quoted name becomes a double quote.
func Mask(sql string) string {
	var masked strings.Builder
	for token := range Tokens(sql) {
		size := token.End - token.Start
		switch token.Kind {
		case Space, Comment:
			masked.WriteString(strings.Repeat(" ", size))
		case String:
			masked.WriteString(strings.Repeat("'", size))
		case QuotedName:
			masked.WriteString(strings.Repeat(`"`, size))
		default:
			masked.WriteString(sql[token.Start:token.End])
		}
	}
	return masked.String()
}

// unicodeSpaces are the characters beyond ASCII that ClickHouse's lexer takes for white space.
const unicodeSpaces = `\x{85}\x{A0}\x{180E}\x{2000}-\x{200D}\x{2028}\x{2029}\x{202F}\x{205F}\x{2060}\x{3000}\x{FEFF}`

var (
	spacePattern       = regexp.MustCompile(`^[\s\v` + unicodeSpaces + `]+`)
	lineCommentPattern = regexp.MustCompile(`^(?:--|//|# |#!)[^\n]*`)
	wordPattern        = regexp.MustCompile(`^[\w$\pL]+`)
	// numberPattern also matches "1.", which is how the server prints a whole floating-point number.
	numberPattern = regexp.MustCompile(`^\d+(?:\.\d*)?(?:e[+-]?\d+)?`)
)

// firstToken reads the token that sql starts with.
func firstToken(sql string) Token {
	if space := spacePattern.FindString(sql); space != "" {
		return verbatim(Space, space)
	}
	if comment := lineCommentPattern.FindString(sql); comment != "" {
		return verbatim(Comment, comment)
	}
	if strings.HasPrefix(sql, "/*") {
		return blockComment(sql)
	}
	if token, ok := quotedToken(sql); ok {
		return token
	}
	if word := wordPattern.FindString(sql); word != "" {
		return wordOrNumber(sql, word)
	}
	char, size := utf8.DecodeRuneInString(sql)
	if char == '\u2212' { // ClickHouse reads Unicode's minus sign as a hyphen.
		return Token{Kind: Sign, Text: "-", End: size}
	}
	return verbatim(Sign, sql[:size])
}

// verbatim returns a token whose text is exactly what was written.
func verbatim(kind Kind, text string) Token { return Token{Kind: kind, Text: text, End: len(text)} }

// wordOrNumber reads the start of sql, where wordPattern has matched word. Digits are a number unless a name goes
// on after them. A dollar sign after a number does not continue it, since a heredoc may start there.
func wordOrNumber(sql, word string) Token {
	number := numberPattern.FindString(sql)
	if number != "" && (len(number) >= len(word) || word[len(number)] == '$') {
		return verbatim(Number, number)
	}
	return verbatim(Word, word)
}

// blockComment reads the comment that sql starts with. Block comments nest.
func blockComment(sql string) Token {
	depth := 0
	for i := 0; i+1 < len(sql); {
		switch sql[i : i+2] {
		case "/*":
			depth++
			i += 2
		case "*/":
			depth--
			i += 2
		default:
			i++
		}
		if depth == 0 {
			return verbatim(Comment, sql[:i])
		}
	}
	return Token{Kind: Comment, Text: sql, End: len(sql), Unclosed: true}
}
