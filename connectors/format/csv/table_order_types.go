package csv

import (
	"regexp"
	"strings"
)

var (
	// literalType matches the types that ClickHouse writes in CSV and TSV as it does in SQL: ['a'], {'k':(1,NULL)}.
	literalType = regexp.MustCompile(
		`^(SimpleAggregateFunction\(\w+, )?(Array|Map|Tuple|Nested|Point|Ring|(Multi)?(Polygon|LineString))\b`)
	// typeToken matches a quoted string, a quoted name, or any one character.
	typeToken = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|.")
	// memberName matches the name before the type of a tuple's member.
	memberName = regexp.MustCompile("^(?:\\w+|`(?:[^`\\\\]|\\\\.)*`) ")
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
	member := ""
	depth := 0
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
