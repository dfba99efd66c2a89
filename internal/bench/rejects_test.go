package main

import (
	"runtime"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestRejectedRowsAreComparedWithNone(t *testing.T) {
	testbed.Slow(t)
	if runtime.GOOS != "linux" {
		testbed.Skip(t, "the benchmark reads /proc")
	}
	var out strings.Builder
	const names = "view,view-rejects,default,default-rejects"
	err := run(t.Context(), []string{"--workloads", names, "--scale", "0.001", "--runs", "1"}, &out)
	if err != nil || !strings.Contains(out.String(), " of view") || !strings.Contains(out.String(), " of default") {
		t.Fatalf("%v\n%s", err, out.String())
	}
}
