package tutorial

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// step is one command of the page.
type step struct {
	args  []string
	stdin string
	// output is what the page shows for the command. It is empty if the page shows nothing.
	output string
}

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	// A command ends at the first line break outside double quotes. A here-document may follow it.
	command = regexp.MustCompile(`(?s)^((?:"[^"]*"|[^"\n])+?)(?: <<'EOF'\n(.*?\n)EOF)?\n`)
	word    = regexp.MustCompile(`"[^"]*"|\S+`)
)

// parsePage returns the commands of a Markdown page, each with the output that the page shows for it.
func parsePage(page string) ([]step, error) {
	var steps []step
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		language, text := block[1], block[2]
		switch language {
		case "sh":
			commands, err := parseCommands(text)
			if err != nil {
				return nil, err
			}
			steps = append(steps, commands...)
		case "text":
			if len(steps) == 0 || steps[len(steps)-1].output != "" {
				return nil, fmt.Errorf("this output follows no command:\n%s", text)
			}
			steps[len(steps)-1].output = text
		default:
			return nil, fmt.Errorf("this block is neither sh nor text, so nothing would check it:\n%s", text)
		}
	}
	if len(steps) == 0 {
		return nil, errors.New("the page has no commands")
	}
	return steps, nil
}

// parseCommands understands only the shell syntax that the page uses: words, double quotes and here-documents.
func parseCommands(script string) ([]step, error) {
	var steps []step
	for script != "" {
		match := command.FindStringSubmatch(script)
		if match == nil {
			return nil, fmt.Errorf("this is not a command:\n%s", script)
		}
		var args []string
		for _, arg := range word.FindAllString(match[1], -1) {
			args = append(args, strings.Trim(arg, `"`))
		}
		steps = append(steps, step{args: args, stdin: match[2]})
		script = script[len(match[0]):]
	}
	return steps, nil
}

func TestOutputBelongsToTheLastCommandBeforeIt(t *testing.T) {
	page := "Text.\n```sh\nfirst \"two\nlines\"\nsecond -f - <<'EOF'\n{\"a\": 1}\nEOF\n```\n\n```text\ndone\n```\n"
	want := []step{
		{args: []string{"first", "two\nlines"}},
		{args: []string{"second", "-f", "-"}, stdin: "{\"a\": 1}\n", output: "done\n"},
	}
	got, err := parsePage(page)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAPageThatCannotBeCheckedIsRefused(t *testing.T) {
	pages := map[string]string{
		"no commands":              "Only text.\n",
		"output without a command": "```text\ndone\n```\n",
		"two outputs":              "```sh\nrun\n```\n```text\na\n```\n```text\nb\n```\n",
		"another language":         "```sh\nrun\n```\n```sql\nSELECT 1\n```\n",
		"an unclosed quote":        "```sh\nrun \"it\n```\n",
	}
	for name, page := range pages {
		if steps, err := parsePage(page); err == nil {
			t.Errorf("a page with %s gave %q", name, steps)
		}
	}
}
