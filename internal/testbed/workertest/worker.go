// Package workertest runs the real millrace binary, and calls its REST API.
package workertest

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"millrace/internal/testbed"
)

// Binary builds millrace once for this process, with the race detector if this process has it.
// The working folder must lie inside the module.
var Binary = sync.OnceValues(func() (string, error) {
	var flags []string
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	binary, err := testbed.Build("millrace/cmd/millrace", flags...)
	if err != nil {
		return "", err
	}
	return binary, touchSources()
})

// touchSources lists the module's folders. That is how go test learns that a cached result
// depends on the worker's code, which the test itself does not import.
func touchSources() error {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	root := filepath.Dir(string(gomod))
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
}

// Worker is a worker process. Restart keeps its address, its flags and its embedded etcd.
type Worker struct {
	*testbed.Process
	API
	Addr string // also its id, unless it was given --id
}

// Prepare returns a worker that is not yet running, so that its Args, Env or Ready can be changed
// before Restart. It listens on a free port and, without --etcd, has a data folder of its own.
func Prepare(flags ...string) (*Worker, error) {
	binary, buildErr := Binary()
	addr, addrErr := testbed.FreeAddr()
	dir, dirErr := testbed.TempDir("worker")
	if err := errors.Join(buildErr, addrErr, dirErr); err != nil {
		return nil, err
	}
	args := []string{"worker", "--listen", addr}
	if !slices.Contains(flags, "--etcd") {
		args = append(args, "--data-dir", filepath.Join(dir, "data"))
	}
	api := API{URL: "http://" + addr}
	return &Worker{API: api, Addr: addr, Process: &testbed.Process{Command: testbed.Command{
		Name: "worker " + addr, Path: binary, Args: append(args, flags...), Dir: dir,
		// Under the race detector a program otherwise idles for a second when it exits.
		Env:   []string{"GORACE=atexit_sleep_ms=0"},
		Ready: testbed.Answers(api.URL + "/readyz"),
	}}}, nil
}

// Start starts a worker and waits until it has joined its cluster.
func Start(ctx context.Context, flags ...string) (*Worker, error) {
	w, err := Prepare(flags...)
	if err != nil {
		return nil, err
	}
	return w, w.Restart(ctx)
}

// New starts a worker for this test. A data race or a panic in it fails the test, and a failed
// test shows its log.
func New(t testing.TB, flags ...string) *Worker {
	t.Helper()
	w, err := Start(t.Context(), flags...)
	testbed.Must(t, err)
	w.CloseAfter(t)
	return w
}
