package main

import (
	"regexp"
	"runtime"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestHTTPGivesBothFigures(t *testing.T) {
	if runtime.GOOS != "linux" {
		testbed.Skip(t, "the benchmark reads /proc")
	}
	var out strings.Builder
	err := run(t.Context(), []string{"http", "--requests", "8"}, &out)
	if err != nil || !regexp.MustCompile(`(?s)events: \d+/s.* ms added`).MatchString(out.String()) {
		t.Errorf("%v\n%s", err, out.String())
	}
}
