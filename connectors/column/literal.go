package column

import (
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// maxLiteralGrowth is the most bytes of JSON that one byte of a literal can become.
const maxLiteralGrowth = 6

var literalEscapes = map[byte]byte{'0': 0, 'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// literalAsJSON converts a ClickHouse literal of an array, a map or a tuple, such as {1:('a',NULL)}, to JSON in out's
// scratch space. Any other text gives malformed JSON.
func literalAsJSON(text string, out *format.Builder) string {
	dst := out.Scratch
	start := len(dst)
	for i := 0; i < len(text); {
		length := strings.IndexAny(text[i:], "'()[]{}:, ")
		switch c := text[i]; {
		case length < 0:
			return ""
		case length > 0:
			isKey := strings.HasPrefix(strings.TrimLeft(text[i+length:], " "), ":")
			dst = appendLiteralWord(dst, text[i:i+length], isKey)
		case c == '\'':
			dst, length = appendLiteralString(dst, text[i:])
		case c == '(':
			dst = append(dst, '[')
		case c == ')':
			dst = append(dst, ']')
		default:
			dst = append(dst, c)
		}
		i += max(length, 1)
	}
	out.Scratch = dst
	return format.View(dst[start:])
}

func appendLiteralWord(dst []byte, word string, isKey bool) []byte {
	if _, isNumber := format.ParseNumber(word); isKey && isNumber {
		return append(append(append(dst, '"'), word...), '"')
	}
	if strings.EqualFold(word, "null") {
		word = "null"
	}
	return append(dst, word...)
}

// appendLiteralString appends the quoted string that starts the text, and returns its length there.
func appendLiteralString(dst []byte, text string) ([]byte, int) {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := 1; i < len(text); i++ {
		c := text[i]
		switch rest := text[i+1:]; {
		case c == '\'' && !strings.HasPrefix(rest, "'"):
			return append(dst, '"'), i + 1
		case c == '\'':
			i++
		case c == '\\' && rest != "":
			var length int
			c, length = literalEscape(rest)
			i += length
		}
		if c < ' ' || c == '"' || c == '\\' {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return dst, len(text)
}

// literalEscape reads what follows a backslash. One that starts no escape stands for itself.
func literalEscape(text string) (c byte, length int) {
	if c, ok := literalEscapes[text[0]]; ok {
		return c, 1
	}
	if strings.Contains(`\'"`, text[:1]) {
		return text[0], 1
	}
	if len(text) >= 3 && text[0] == 'x' {
		if n, err := strconv.ParseUint(text[1:3], 16, 8); err == nil {
			return byte(n), 3
		}
	}
	return '\\', 0
}
