package main

import (
	"regexp"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestLargeModeGivesEveryFigure(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), []string{"large", "--scale", "0.01"}, &out); err != nil {
		t.Fatalf("%v\n%s", err, out.String())
	}
	want := regexp.MustCompile(`(?s)creating a connector +\d.*/overview +\d.*/audit +\d.*draining a worker +\d`)
	if !want.MatchString(out.String()) {
		t.Errorf("figures are missing in:\n%s", out.String())
	}
}
