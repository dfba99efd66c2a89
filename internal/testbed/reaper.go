package testbed

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A reaper cleans up when this process ends, even by kill -9. It is two shells that wait for a pipe from this process
// to close. One then kills the process group that all children join, and the other removes their files.
type reaper struct {
	dir             string
	alive           *os.File
	killer, sweeper *exec.Cmd
}

var theReaper = sync.OnceValues(func() (*reaper, error) {
	dir, err := os.MkdirTemp("", "millrace-")
	if err != nil {
		return nil, err
	}
	ended, alive, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ended.Close()
	shell := func(script string) *exec.Cmd {
		// An orphaned group with a frozen member gets SIGHUP.
		cmd := exec.Command("sh", "-c", "trap '' HUP; read -r line; "+script, "millrace-reaper", dir)
		cmd.Stdin = ended
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		return cmd
	}
	r := &reaper{
		dir:    dir,
		alive:  alive,
		killer: shell("kill -s KILL 0"),
		// The files are removed twice, because a dying child may write more during the first pass.
		sweeper: shell(`rm -rf "$1"; sleep 0.2; rm -rf "$1"`),
	}
	return r, errors.Join(r.killer.Start(), r.sweeper.Start())
})

// TempDir makes a folder that is removed when this process ends.
func TempDir(name string) (string, error) {
	r, err := theReaper()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(r.dir, name+"-")
}

// Shutdown does now what would otherwise happen just after this process ends: it kills all children
// and removes their files. The test bed cannot be used afterwards.
func Shutdown() {
	if r, err := theReaper(); err == nil {
		_ = r.alive.Close()
		_ = r.killer.Wait() // it kills itself too
		_ = r.sweeper.Wait()
	}
}
