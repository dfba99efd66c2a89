package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
)

// Build builds a program of this module into a temporary folder, and returns its path.
// The working folder must lie inside the module.
func Build(importPath string, flags ...string) (string, error) {
	dir, err := TempDir("bin")
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, path.Base(importPath))
	// Linking without debug information takes half the time, and stack traces do not need it.
	args := slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary}, flags, []string{importPath})
	build := exec.Command("go", args...)
	build.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s (this must run inside its source folder): %w\n%s", importPath, err, output)
	}
	return binary, nil
}
