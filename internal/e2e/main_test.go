package e2e

import (
	"flag"
	"testing"

	"millrace/internal/testbed"
)

func TestMain(m *testing.M) {
	// These tests wait much of the time, so more run at once than there are cores. The command line can override it.
	// The slow tests need more of the processor.
	parallel := "8"
	if testbed.RunsSlowTests() {
		parallel = "4"
	}
	_ = flag.Set("test.parallel", parallel)
	m.Run()
}
