package mapping

import (
	"regexp"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// In CSV and TSV, ClickHouse writes an array, a map or a tuple as it does in SQL: ['a'], {'k':(1,NULL)}.

var (
	literalType = regexp.MustCompile(`^(SimpleAggregateFunction\(\w+, )?(Array|Map|Tuple|Nested|Point|Ring|(Multi)?(Polygon|LineString))\b`)
	// literalToken is a quoted text, a bare word, or a sign.
	literalToken  = regexp.MustCompile(`(?s)^\s*(?:'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*"|[\w.+-]+|.)`)
	literalEscape = regexp.MustCompile(`(?s)''|\\(?:x[0-9a-fA-F]{2}|[0abfnrtv\\'"])`)
	typeToken     = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|.")
	memberName    = regexp.MustCompile("^(?:\\w+|`(?:[^`\\\\]|\\\\.)*`) ")
)

// tupleMembers returns the types in a tuple, or nil for another type.
func tupleMembers(typeName string) (members []string) {
	if typeName == "Point" {
		return []string{"Float64", "Float64"}
	}
	list, isTuple := strings.CutPrefix(typeName, "Tuple(")
	if !isTuple {
		return nil
	}
	member, depth := "", 0
	for _, token := range typeToken.FindAllString(list, -1) {
		if depth == 0 && (token == "," || token == ")") {
			members = append(members, memberName.ReplaceAllString(strings.TrimSpace(member), ""))
			member = ""
			continue
		}
		member += token
		switch token {
		case "(":
			depth++
		case ")":
			depth--
		}
	}
	return members
}

func startsLiteral(text string) bool { return text != "" && strings.ContainsAny(text[:1], "[({") }

// addLiteral adds a literal as text that holds JSON, which columns read and check. JSON stays as it is.
func addLiteral(name, literal string, out *format.Builder) error {
	if err := out.Reserve(2 * len(literal)); err != nil {
		return err
	}
	start := len(out.Scratch)
	for rest := strings.TrimSpace(literal); rest != ""; {
		token := literalToken.FindString(rest)
		rest = strings.TrimSpace(rest[len(token):])
		out.Scratch = appendAsJSON(out.Scratch, token, strings.HasPrefix(rest, ":"))
	}
	return out.Add(name, format.OfText(out.Scratch[start:]))
}

func appendAsJSON(dst []byte, token string, isKey bool) []byte {
	text := format.Value{Kind: format.Text, S: token}
	switch {
	case token == "(":
		return append(dst, '[')
	case token == ")":
		return append(dst, ']')
	case strings.EqualFold(token, "NULL"):
		return append(dst, "null"...)
	case token[0] == '\'' && len(token) > 1:
		text.S = literalEscape.ReplaceAllStringFunc(token[1:len(token)-1], unescapeLiteral)
		return text.AppendJSON(dst)
	case isKey && token[0] != '"', strings.HasSuffix(token, "inf"), token == "nan":
		return text.AppendJSON(dst)
	}
	return append(dst, token...)
}

func unescapeLiteral(escape string) string {
	if code, err := strconv.ParseUint(escape[2:], 16, 8); err == nil {
		return string([]byte{byte(code)})
	}
	if at := strings.IndexByte("0abfnrtv", escape[1]); at >= 0 {
		return "\x00\a\b\f\n\r\t\v"[at : at+1]
	}
	return escape[1:]
}
