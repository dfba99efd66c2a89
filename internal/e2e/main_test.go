package e2e

import (
	"flag"
	"testing"
)

func TestMain(m *testing.M) {
	// These tests wait much of the time, so more run at once than there are cores. The command line can override it.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}
