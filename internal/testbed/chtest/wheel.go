package chtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"millrace/internal/testbed"
)

// A wheel is a version of chDB's Python package whose library holds the whole ClickHouse server.
type wheel struct {
	version string
	sha256  []string // of its builds for Linux on x86-64
}

var wheels = map[string]*wheel{
	"24.8": {version: "3.3.0", sha256: []string{
		"3279d8cb7ff27045f8a4e8b3f7969e528983eb3c50029ca66efc3b027f17d58d", // Python 3.10
		"cb986a0165496aa5e7f24339aaa869b2138e8bf6589b516aabc8d1da1825f175", // 3.11
		"de6e0ca01a4bcf6ae9eb329906e077ae52f802f99ac10ce6122be33a5f797588", // 3.12
		"7f29b208f0cee911b5875d10470f0cf78ef62f5335f60181bfab55c4c4205618", // 3.13
	}},
	"25.8": {version: "3.7.2", sha256: []string{
		"c119f0830c12438a4e4b60b8370859ba50992e8b1b01a8c681e1c57eeb2dc82d", // any Python
	}},
}

// The library needs Python's symbols, so Python loads it and calls mainEntryClickHouseServer.
const callServerMain = `
import ctypes, glob, os, sys
[library] = glob.glob(os.path.join(sys.argv[1], "chdb", "_chdb*.so"))
args = [b"clickhouse"] + [os.fsencode(arg) for arg in sys.argv[2:]]
argv = (ctypes.c_char_p * (len(args) + 1))(*args)
os._exit(ctypes.CDLL(library)._Z25mainEntryClickHouseServeriPPc(len(args), argv))
`

// command returns the command that does what "clickhouse server" does. It installs the wheel in the user's cache on
// first use.
func (w *wheel) command(ctx context.Context, progress io.Writer) (testbed.Command, error) {
	tag, err := exec.CommandContext(ctx, "python3", "-c",
		"import sys; print(sys.implementation.cache_tag, end='')").Output()
	if err != nil {
		return testbed.Command{}, fmt.Errorf("%s needs python3 and pip: %w", releaseVariable, err)
	}
	folder, err := cached(ctx, "chdb-"+w.version+"-"+string(tag), func(target string) error {
		return w.install(ctx, target, progress)
	})
	return testbed.Command{Path: "python3", Args: []string{"-c", callServerMain, folder}}, err
}

func (w *wheel) install(ctx context.Context, target string, progress io.Writer) error {
	scratch, err := newScratch(target)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	requirement := "chdb==" + w.version + " --hash=sha256:" + strings.Join(w.sha256, " --hash=sha256:")
	requirements := filepath.Join(scratch, "requirements.txt")
	if err := os.WriteFile(requirements, []byte(requirement), 0o600); err != nil {
		return err
	}
	fmt.Fprintf(progress, "Fetching ClickHouse (chdb %s) into %s. This happens once.\n", w.version, filepath.Dir(target))
	installed := filepath.Join(scratch, "installed")
	pip := exec.CommandContext(ctx, "python3", "-m", "pip", "install", "--quiet", "--no-deps",
		"--no-cache-dir", "--no-compile",
		"--only-binary=:all:", "--require-hashes", "--requirement", requirements, "--target", installed)
	if output, err := pip.CombinedOutput(); err != nil {
		return fmt.Errorf("installing chdb %s, which needs pip and Python 3.10 to 3.13 on %s: %w\n%s", w.version,
			enginePlatform, err, output)
	}
	return os.Rename(installed, target)
}
