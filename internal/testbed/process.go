package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Command says how to run a server.
type Command struct {
	Name  string // in errors and logs
	Path  string
	Args  []string
	Env   []string                    // added to this process's
	Dir   string                      // from TempDir; the working folder, which also holds the log
	Ready func(context.Context) error // nil once the server is up
}

// Process is a child process that can be killed, frozen and started again. It never outlives this one.
// Its methods are safe for concurrent use, except that only one goroutine at a time may start it.
type Process struct {
	Command
	run atomic.Pointer[run]
}

type run struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done closes
}

// Start runs the command and waits until it is ready.
func Start(ctx context.Context, command Command) (*Process, error) {
	p := &Process{Command: command}
	return p, p.Restart(ctx)
}

// Restart kills the process if it is running, runs it again and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// Launch is Restart without the wait.
func (p *Process) Launch() error {
	p.Kill()
	reaper, err := theReaper()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(p.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir = p.Dir
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: reaper.killer.Process.Pid}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	r := &run{cmd: cmd, done: make(chan struct{})}
	p.run.Store(r)
	go func() {
		r.err = cmd.Wait()
		close(r.done)
	}()
	return nil
}

// WaitReady waits for Ready. If the process exits or never gets ready, the error holds the end of its log.
func (p *Process) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := p.run.Load()
	go func() {
		select {
		case <-r.done:
			cancel(fmt.Errorf("it ended with %s", r.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, p.Ready); err != nil {
		p.Kill()
		return fmt.Errorf("%s did not start: %w\n%s", p.Name, err, p.tail())
	}
	return nil
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	if r := p.run.Load(); r != nil {
		p.Signal(syscall.SIGKILL)
		<-r.done
	}
}

// Stop sends SIGTERM and then calls Wait.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait waits for the process to end, and returns an error unless its status is 0.
func (p *Process) Wait() error {
	r := p.run.Load()
	select {
	case <-r.done:
		return r.err
	case <-time.After(Timeout):
		p.Kill()
		return fmt.Errorf("%s did not exit within %s", p.Name, Timeout)
	}
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Unfreeze sends SIGCONT.
func (p *Process) Unfreeze() { p.Signal(syscall.SIGCONT) }

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.run.Load().cmd.Process.Signal(signal) }

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.run.Load().done:
		return false
	default:
		return true
	}
}

// Pid is the id of the latest run.
func (p *Process) Pid() int { return p.run.Load().cmd.Process.Pid }

// LogFile names the file with the output of all runs.
func (p *Process) LogFile() string { return filepath.Join(p.Dir, "output.log") }

// Log returns the output of all runs.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.LogFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (p *Process) tail() string {
	lines := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-80):], "")
}

// Close kills the process and removes its folder.
func (p *Process) Close() {
	p.Kill()
	_ = os.RemoveAll(p.Dir) // the reaper tries again
}

// CloseAfter closes the process when the test ends. A data race or a panic in its log fails the test,
// and a failed test shows the end of the log.
func (p *Process) CloseAfter(t testing.TB) {
	t.Cleanup(func() {
		defer p.Close()
		p.Kill()
		log := "\n" + p.Log()
		for _, marker := range []string{"\nWARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
			if at := strings.Index(log, marker); at >= 0 {
				t.Errorf("%s reported:%s", p.Name, log[at:min(len(log), at+8<<10)])
			}
		}
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", p.Name, p.tail())
		}
	})
}

const roleVariable, inputVariable = "MILLRACE_TESTBED_ROLE", "MILLRACE_TESTBED_INPUT"

// Role runs a server that is only a library in a child process, which is a copy of this program. Call it while
// initialising a package. In the child it runs serve and exits. In the parent it returns a function that makes the
// child's Command.
func Role[Input any](name string, serve func(Input) error) func(Input) (Command, error) {
	if os.Getenv(roleVariable) == name {
		var input Input
		err := json.Unmarshal([]byte(os.Getenv(inputVariable)), &input)
		if err == nil {
			err = serve(input)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	return func(input Input) (Command, error) {
		self, err := os.Executable()
		if err != nil {
			return Command{}, err
		}
		encoded, err := json.Marshal(input)
		env := []string{roleVariable + "=" + name, inputVariable + "=" + string(encoded)}
		return Command{Name: name, Path: self, Env: env}, err
	}
}
