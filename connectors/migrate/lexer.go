package migrate

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lineError is a fault at a line of SQL.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

var (
	// blank has the spaces that ClickHouse's lexer knows, and its comments that end with their line.
	blank = regexp.MustCompile(`^(?:[\s\v\x{85}\x{A0}\x{180E}\x{2000}-\x{200D}\x{2028}\x{2029}\x{202F}\x{205F}\x{2060}\x{3000}\x{FEFF}]+|` +
		`(?:--|//|#)[^\n]*)`)
	plainQuoted   = regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|` + "`(?:[^`\\\\]|\\\\.|``)*`)")
	curlyQuoted   = regexp.MustCompile(`^(?:‘([^’]*)’|“([^”]*)”)`)
	hexQuoted     = regexp.MustCompile(`^[xX]'([0-9a-fA-F]*)'`)
	heredocTag    = regexp.MustCompile(`^\$\w*\$`)
	wordOrNumber  = regexp.MustCompile(`^(?:\d+\.\d+|[\w$\pL]+)`)
	markdownFence = regexp.MustCompile("^```\\w* *(\n|$)")
	commentMark   = regexp.MustCompile(`/\*|\*/`)
)

// tokenize reads SQL as ClickHouse's lexer does, and nests what is in brackets.
func tokenize(sql string) (tokens, error) {
	levels, line, spaced := []tokens{nil}, 1, false
	for sql != "" {
		t, size, cause := nextToken(sql)
		if cause != "" {
			return nil, &lineError{line, cause}
		}
		t.line, t.spaced = line, spaced
		line += strings.Count(sql[:size], "\n")
		sql = sql[size:]
		spaced = t.raw == ""
		switch top := len(levels) - 1; {
		case spaced:
		case t.is("(", "["):
			levels[top] = append(levels[top], t)
			levels = append(levels, tokens{})
		case t.is(")", "]") && top == 0:
			return nil, &lineError{t.line, "a bracket is closed that was never opened; remove it, or add the other"}
		case t.is(")", "]"):
			levels[top-1][len(levels[top-1])-1].inside = levels[top]
			levels = levels[:top]
		case t.is(";") && top > 0:
			return nil, unclosed(levels[top-1])
		default:
			levels[top] = append(levels[top], t)
		}
	}
	if len(levels) > 1 {
		return nil, unclosed(levels[0])
	}
	return levels[0], nil
}

// unclosed reports the bracket with which the tokens end.
func unclosed(ts tokens) error {
	return &lineError{ts[len(ts)-1].line, "a bracket is never closed; close it"}
}

// nextToken reads the start of some SQL, or says why it cannot. Spaces and comments give an empty token.
func nextToken(sql string) (t token, size int, cause string) {
	if found := blank.FindString(sql); found != "" {
		return token{}, len(found), ""
	}
	if strings.HasPrefix(sql, "/*") {
		if size = commentSize(sql); size == 0 {
			cause = "a comment is never closed; each /* needs its own */, also within a comment"
		}
		return token{}, size, cause
	}
	if markdownFence.MatchString(sql) {
		return token{}, 0, "this is a Markdown fence; remove it"
	}
	if t, size = quotedToken(sql); size > 0 {
		return t, size, ""
	}
	if found := wordOrNumber.FindString(sql); found != "" {
		return token{raw: found, text: found}, len(found), ""
	}
	switch first, size := utf8.DecodeRuneInString(sql); {
	case strings.HasPrefix(sql, `\G`):
		return token{raw: ";", text: ";"}, len(`\G`), ""
	case first == '−':
		return token{raw: "-", text: "-"}, size, ""
	case strings.ContainsRune("'\"`‘“", first):
		return token{}, 0, "a quote is never closed; close it"
	case first > unicode.MaxASCII, first == '\\', unicode.IsControl(first):
		return token{}, 0, fmt.Sprintf("ClickHouse takes %#U only in quotes or a comment; remove it", first)
	default:
		return token{raw: sql[:1], text: sql[:1]}, 1, ""
	}
}

// commentSize measures a comment, which may hold others. It is 0 for one that is not closed.
func commentSize(sql string) (size int) {
	for depth := 0; depth > 0 || size == 0; {
		mark := commentMark.FindStringIndex(sql[size:])
		switch {
		case mark == nil:
			return 0
		case sql[size+mark[0]] == '/':
			depth++
		default:
			depth--
		}
		size += mark[1]
	}
	return size
}

// quotedToken reads a text or a name in any of ClickHouse's quotes, and gives it plain ones.
func quotedToken(sql string) (t token, size int) {
	if raw := plainQuoted.FindString(sql); raw != "" {
		return token{raw: raw, text: unquote(raw)}, len(raw)
	}
	if found := curlyQuoted.FindStringSubmatch(sql); found != nil {
		if strings.HasPrefix(sql, "“") {
			return token{raw: quoteName(found[2]), text: found[2]}, len(found[0])
		}
		return token{raw: quoteWith("'", found[1]), text: found[1]}, len(found[0])
	}
	if found := hexQuoted.FindStringSubmatch(sql); found != nil {
		text, _ := hex.DecodeString(strings.Repeat("0", len(found[1])%2) + found[1]) // all are digits
		return token{raw: quoteWith("'", string(text)), text: string(text)}, len(found[0])
	}
	if tag := heredocTag.FindString(sql); tag != "" {
		if text, _, closed := strings.Cut(sql[len(tag):], tag); closed {
			return token{raw: quoteWith("'", text), text: text}, len(text) + 2*len(tag)
		}
	}
	return token{}, 0
}

// unquote reads a doubled quote as one, unless a backslash has taken the first.
func unquote(raw string) string {
	mark := raw[:1]
	return unescape(strings.NewReplacer(`\\`, `\\`, `\`+mark, `\`+mark, mark+mark, mark).Replace(raw[1 : len(raw)-1]))
}

var escape = regexp.MustCompile(`\\(x[0-9a-fA-F]{2}|[0abefnrtv\\'"/=` + "`" + `])`)

// unescape keeps a backslash that starts no escape, as ClickHouse does.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(e string) string {
		if code, err := strconv.ParseUint(e[2:], 16, 8); err == nil {
			return string([]byte{byte(code)})
		}
		if at := strings.IndexByte("0abefnrtv", e[1]); at >= 0 {
			return "\x00\a\b\x1b\f\n\r\t\v"[at : at+1]
		}
		return e[1:]
	})
}
