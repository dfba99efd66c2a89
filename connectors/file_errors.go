package connectors

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlSyntax matches those errors of the YAML parser that are safe to show. Its others may quote a value, which may be
// a secret.
var yamlSyntax = regexp.MustCompile(`^yaml: line \d+: .*`)

// commonMistakes come from copying or typing a file. The parser's errors do not say that they are the cause.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{A0}`), "has a no-break space; type a plain one"},
	{regexp.MustCompile(`(?m)^ *\t\s*[\w.]+:`), "is indented with a tab; use spaces"},
}

func syntaxError(text []byte, err error) error {
	for _, mistake := range commonMistakes {
		if at := mistake.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("not YAML or JSON: line %d %s", lineAt(text, at[0]), mistake.advice)
		}
	}
	if yamlSyntax.MatchString(err.Error()) {
		return fmt.Errorf("not YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return errors.New("not YAML or JSON; put quotes around values that start with a symbol")
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// CheckText refuses a user's file that is not UTF-8, and says how to save it.
func CheckText(text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return errors.New("it is UTF-16, or no text at all; save it as UTF-8, for example with `iconv -f UTF-16 -t UTF-8`")
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	return nil
}

var (
	jsonStart = regexp.MustCompile(`^\x{FEFF}?\s*([{\[]|/[/*])`)
	// slashComment has a group for the // or /* that starts a comment. Its other alternatives skip the places where
	// those characters start none: quoted text, YAML's comments, and words such as http://host.
	slashComment = regexp.MustCompile(`(/[/*])|"(?:[^"\\]|\\.)*"|'[^']*'|#.*|[A-Za-z][^\s,"]*:/[^\s,"]*`)
)

// checkComments refuses JSON with comments, which the YAML parser would take for part of a key or a value.
func checkComments(text []byte) error {
	if !jsonStart.Match(text) {
		return nil
	}
	for _, found := range slashComment.FindAllSubmatchIndex(text, -1) {
		if at := found[2]; at >= 0 {
			return fmt.Errorf("line %d: JSON has no %s comments; remove it, or start it with #",
				lineAt(text, at), text[at:found[3]])
		}
	}
	return nil
}

// checkIndents refuses a line that is indented with no-break spaces, which the YAML parser takes for part of a key.
func checkIndents(node *yaml.Node) error {
	for i, inner := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && strings.HasPrefix(inner.Value, "\u00A0") {
			return fmt.Errorf("line %d has a no-break space; type a plain one", inner.Line)
		}
		if err := checkIndents(inner); err != nil {
			return err
		}
	}
	return nil
}
