package transform

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// wordPattern matches a bare word, or one in double quotes with the escapes of Go and JSON.
	wordPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	// listItemPattern matches a quoted word, or a bare one that has commas only within brackets.
	listItemPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?:\[[^\]\s]*\]|[^\s,])+`)
)

// SplitWords splits the value of a reshape.N or topic.rename.N key at spaces, and unquotes the words.
func SplitWords(text string) ([]string, error) {
	words := wordPattern.FindAllString(text, -1)
	for i, word := range words {
		if word[0] != '"' {
			continue
		}
		unquoted, err := strconv.Unquote(word)
		if err != nil {
			return nil, fmt.Errorf(`%s is not well quoted; close the quote, and write \\ for a backslash`, word)
		}
		words[i] = unquoted
	}
	return words, nil
}

// splitList is SplitWords for a list of fields, which commas may separate too.
func splitList(text string) ([]string, error) {
	return SplitWords(strings.Join(listItemPattern.FindAllString(text, -1), " "))
}

// JoinWords writes the value of a reshape.N or topic.rename.N key. It is the inverse of SplitWords.
func JoinWords(words ...string) string {
	needsQuotes := func(r rune) bool { return r == ' ' || r == ',' || !strconv.IsPrint(r) }
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || word[0] == '"' || strings.ContainsFunc(word, needsQuotes) {
			quoted[i] = strconv.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}
