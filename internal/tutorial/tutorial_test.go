package tutorial

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestTutorial(t *testing.T) {
	testbed.Slow(t)
	page, err := os.ReadFile("../../docs/tutorial.md")
	testbed.Must(t, err)
	steps, err := parsePage(string(page))
	testbed.Must(t, err)

	shell := newShell(t)
	for _, step := range steps {
		commandLine := strings.Join(step.args, " ")
		t.Log("$", commandLine)
		if onlyReads(step.args) {
			// The page tells the reader to repeat such a command until loading has caught up.
			testbed.EventuallyNil(t, commandLine+" prints what the page shows", func() error {
				return runAndCompare(shell, step)
			})
			continue
		}
		testbed.Must(t, runAndCompare(shell, step))
	}
}

// onlyReads reports whether a command changes nothing, so that it is safe to repeat.
func onlyReads(args []string) bool {
	commandLine := strings.Join(args, " ")
	listsDeadLetters := strings.HasPrefix(commandLine, "millrace dead-letters ") && !slices.Contains(args, "--replay")
	return listsDeadLetters ||
		strings.HasPrefix(commandLine, "millrace status ") ||
		strings.HasPrefix(commandLine, "clickhouse client --query SELECT ")
}

// age matches the age of the last insert, which differs from run to run.
var age = regexp.MustCompile(`\w+s ago`)

// runAndCompare runs a step, and returns an error if it fails or prints something other than what the page shows.
func runAndCompare(shell *shell, step step) error {
	output, err := shell.run(step.args, step.stdin)
	if err != nil {
		return err
	}
	want := shell.addresses.Replace(step.output)
	output = age.ReplaceAllString(output, age.FindString(want))
	// Comparing words lets the page wrap a long line.
	if want != "" && !slices.Equal(strings.Fields(output), strings.Fields(want)) {
		return fmt.Errorf("the command printed:\n%s\nbut docs/tutorial.md shows:\n%s", output, want)
	}
	return nil
}
