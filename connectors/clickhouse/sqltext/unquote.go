package sqltext

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// Unquote reads the string or quoted name that sql starts with. It returns its text, and how many bytes it took.
func Unquote(sql string) (text string, size int) {
	token, _ := quotedToken(sql)
	return token.Text, token.End
}

// Unescape replaces ClickHouse's backslash escapes, such as \n and \x41, by the bytes that they stand for.
func Unescape(text string) string {
	var unescaped []byte
	for text != "" {
		char, size := firstByte(text)
		unescaped = append(unescaped, char)
		text = text[size:]
	}
	return string(unescaped)
}

var (
	hexStringPattern  = regexp.MustCompile(`^[xX]'([0-9a-fA-F]*)'`)
	heredocTagPattern = regexp.MustCompile(`^\$\w*\$`)
)

// quotedToken reads the string or quoted name that sql starts with, if it starts with one.
func quotedToken(sql string) (token Token, ok bool) {
	switch {
	case strings.HasPrefix(sql, "'"):
		return plainQuoted(String, sql), true
	case strings.HasPrefix(sql, "`"), strings.HasPrefix(sql, `"`):
		return plainQuoted(QuotedName, sql), true
	case strings.HasPrefix(sql, "‘"):
		return delimited(String, sql, "‘", "’"), true
	case strings.HasPrefix(sql, "“"):
		return delimited(QuotedName, sql, "“", "”"), true
	}
	if match := hexStringPattern.FindStringSubmatch(sql); match != nil {
		digits := strings.Repeat("0", len(match[1])%2) + match[1]
		text, _ := hex.DecodeString(digits) // The pattern matches only hexadecimal digits.
		return Token{Kind: String, Text: string(text), End: len(match[0])}, true
	}
	if tag := heredocTagPattern.FindString(sql); tag != "" {
		// Without its closing tag, $tag$ is no heredoc but a name.
		if heredoc := delimited(String, sql, tag, tag); !heredoc.Unclosed {
			return heredoc, true
		}
	}
	return Token{}, false
}

// plainQuoted reads a token in ASCII quotes. Inside them, a quote is written twice or after a backslash.
func plainQuoted(kind Kind, sql string) Token {
	mark := sql[0]
	var text []byte
	for i := 1; i < len(sql); {
		switch {
		case sql[i] != mark:
			char, size := firstByte(sql[i:])
			text = append(text, char)
			i += size
		case i+1 < len(sql) && sql[i+1] == mark:
			text = append(text, mark)
			i += 2
		default:
			return Token{Kind: kind, Text: string(text), End: i + 1}
		}
	}
	return Token{Kind: kind, Text: string(text), End: len(sql), Unclosed: true}
}

// delimited reads a token that has no escapes, and so ends at the first closing mark.
func delimited(kind Kind, sql, opening, closing string) Token {
	text, rest, closed := strings.Cut(sql[len(opening):], closing)
	return Token{Kind: kind, Text: text, End: len(sql) - len(rest), Unclosed: !closed}
}

// escapes holds the byte that each character stands for after a backslash.
var escapes = map[byte]byte{
	'0': 0, 'a': '\a', 'b': '\b', 'e': '\x1b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v',
	'\\': '\\', '\'': '\'', '"': '"', '`': '`', '/': '/', '=': '=',
}

// firstByte returns the first byte that an escaped text stands for, and how many bytes spell it.
// A backslash that starts no escape stands for itself, as it does in ClickHouse.
func firstByte(text string) (char byte, size int) {
	if text[0] != '\\' || len(text) == 1 {
		return text[0], 1
	}
	if char, ok := escapes[text[1]]; ok {
		return char, 2
	}
	if text[1] == 'x' && len(text) >= 4 {
		if code, err := strconv.ParseUint(text[2:4], 16, 8); err == nil {
			return byte(code), 4
		}
	}
	return '\\', 1
}
