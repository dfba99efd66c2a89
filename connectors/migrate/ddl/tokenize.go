package ddl

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/connectors/clickhouse/sqltext"
)

// SyntaxError says why some SQL cannot be split into tokens.
type SyntaxError struct {
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Tokenize splits SQL into tokens, leaves out comments, and nests what is in brackets. Its error is a *SyntaxError.
func Tokenize(sql string) (Tokens, error) {
	// levels holds the top-level tokens, and then those read so far inside each bracket that is open.
	levels := []Tokens{nil}
	line := 1
	afterSpace := false
	for sql != "" {
		next := firstToken(sql)
		if cause := whyInvalid(sql, next); cause != "" {
			return nil, &SyntaxError{Line: line, Cause: cause}
		}
		written := sql[:next.End]
		t := Token{Raw: plainSpelling(next, written), Text: next.Text, Line: line, afterSpace: afterSpace}
		sql = sql[next.End:]
		line += strings.Count(written, "\n")
		afterSpace = next.Kind == sqltext.Space || next.Kind == sqltext.Comment
		if afterSpace {
			continue
		}

		depth := len(levels) - 1
		switch {
		case t.Is("(", "["):
			levels[depth] = append(levels[depth], t)
			levels = append(levels, Tokens{})
		case t.Is(")", "]") && depth == 0:
			const cause = "a bracket is closed that was never opened; remove it, or add the other"
			return nil, &SyntaxError{Line: t.Line, Cause: cause}
		case t.Is(")", "]"):
			outer := levels[depth-1]
			outer[len(outer)-1].Inside = levels[depth]
			levels = levels[:depth]
		case t.Is(";") && depth > 0:
			return nil, unclosedBracket(levels[depth-1])
		default:
			levels[depth] = append(levels[depth], t)
		}
	}
	if len(levels) > 1 {
		return nil, unclosedBracket(levels[0])
	}
	return levels[0], nil
}

// unclosedBracket reports the opening bracket with which the tokens end.
func unclosedBracket(ts Tokens) error {
	return &SyntaxError{Line: ts[len(ts)-1].Line, Cause: "a bracket is never closed; close it"}
}

// firstToken adds two things that files have to what the server's lexer knows: clickhouse-client ends a statement
// at \G, and in Tinybird's files a comment needs no space after its #.
func firstToken(sql string) sqltext.Token {
	switch {
	case strings.HasPrefix(sql, `\G`):
		return sqltext.Token{Kind: sqltext.Sign, Text: ";", End: len(`\G`)}
	case strings.HasPrefix(sql, "#"):
		line, _, _ := strings.Cut(sql, "\n")
		return sqltext.Token{Kind: sqltext.Comment, Text: line, End: len(line)}
	}
	return sqltext.TokenAt(sql, 0)
}

var markdownFence = regexp.MustCompile("^```\\w* *(\n|$)")

// whyInvalid says what is wrong with the first token of sql, or returns "" if nothing is.
func whyInvalid(sql string, first sqltext.Token) string {
	char, _ := utf8.DecodeRuneInString(first.Text)
	switch {
	case markdownFence.MatchString(sql):
		return "this is a Markdown fence; remove it"
	case first.Unclosed && first.Kind == sqltext.Comment:
		return "a comment is never closed; each /* needs its own */, also within a comment"
	case first.Unclosed:
		return "a quote is never closed; close it"
	case first.Kind == sqltext.Sign && (char > unicode.MaxASCII || char == '\\' || unicode.IsControl(char)):
		return fmt.Sprintf("ClickHouse takes %#U only in quotes or a comment; remove it", char)
	}
	return ""
}

// plainSpelling returns a token as it was written, except that heredocs, hexadecimal strings and curly quotes get
// plain quotes.
func plainSpelling(t sqltext.Token, written string) string {
	switch {
	case strings.ContainsAny(written[:1], "'\"`"):
		return written
	case t.Kind == sqltext.String:
		return sqltext.Literal(t.Text)
	case t.Kind == sqltext.QuotedName:
		return sqltext.Identifier(t.Text)
	}
	return t.Text
}
