package main

import (
	"regexp"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestClusterModeGivesEveryFigure(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), []string{"cluster", "--runs", "1", "--window", "1s"}, &out); err != nil {
		t.Fatalf("%v\n%s", err, out.String())
	}
	want := regexp.MustCompile(`(?s)loading .*drain +4 moved.*SIGTERM +4 moved.*join +4 moved.*kill -9 +4 moved; ` +
		`all deliver again after [1-9].*idle `)
	if !want.MatchString(out.String()) {
		t.Errorf("figures are missing in:\n%s", out.String())
	}
}
