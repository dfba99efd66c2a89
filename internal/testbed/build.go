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
	// Unlike go build, go run caches the linked program, so that all test packages share one link.
	// With -exec it copies the program instead of running it.
	copyToDir := `sh -c 'cp "$0" "$GOTMPDIR"'`
	args := slices.Concat([]string{"run", "-buildvcs=false", "-exec", copyToDir}, flags, []string{importPath})
	build := exec.Command("go", args...)
	build.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s (this must run inside its source folder): %w\n%s", importPath, err, output)
	}
	return filepath.Join(dir, path.Base(importPath)), nil
}
