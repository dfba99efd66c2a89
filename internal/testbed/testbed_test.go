package testbed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func dials(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

var echoCommand = Role("echo", func(addr string) error {
	listener, err := net.Listen("tcp", addr)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() { _, _ = io.Copy(conn, conn) }()
		}
	}
	return err
})

func startEcho(ctx context.Context) (*Process, string, error) {
	addr, addrErr := FreeAddr()
	dir, dirErr := TempDir("echo")
	command, err := echoCommand(addr)
	if err := errors.Join(addrErr, dirErr, err); err != nil {
		return nil, "", err
	}
	command.Dir, command.Ready = dir, dials(addr)
	p, err := Start(ctx, command)
	return p, addr, err
}

// The parent starts a child, freezes it, prints its address and folder, and waits.
var parentCommand = Role("parent", func(struct{}) error {
	child, addr, err := startEcho(context.Background())
	if err != nil {
		return err
	}
	child.Freeze()
	fmt.Println(addr, child.Dir)
	time.Sleep(Timeout)
	return nil
})

func TestNothingOutlivesAKilledParent(t *testing.T) {
	command, err := parentCommand(struct{}{})
	Must(t, err)
	command.Dir = t.TempDir()
	parent := &Process{Command: command}
	Must(t, parent.Launch())
	parent.CloseAfter(t)
	Eventually(t, "the child runs", func() bool { return strings.HasSuffix(parent.Log(), "\n") })
	addr, dir, _ := strings.Cut(strings.TrimSpace(parent.Log()), " ")
	Must(t, dials(addr)(t.Context()))
	parent.Kill()
	Eventually(t, "the child is gone", func() bool { return dials(addr)(t.Context()) != nil })
	Eventually(t, "its folder is gone", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, os.ErrNotExist)
	})
}

func shell(t *testing.T, script string) Command {
	never := func(context.Context) error { return errors.New("not ready") }
	return Command{Name: "script", Path: "sh", Args: []string{"-c", script}, Dir: t.TempDir(), Ready: never}
}

func TestEarlyExitShowsTheLog(t *testing.T) {
	_, err := Start(t.Context(), shell(t, "echo bad flag; exit 3"))
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "bad flag") {
		t.Errorf("got %v", err)
	}
}

type watchedTest struct {
	testing.TB
	errors []string
}

func (w *watchedTest) Errorf(format string, args ...any) {
	w.errors = append(w.errors, fmt.Sprintf(format, args...))
}

func TestRaceInAChildFailsTheTest(t *testing.T) {
	var watched watchedTest
	t.Run("child", func(t *testing.T) {
		watched.TB = t
		p := &Process{Command: shell(t, "echo 'WARNING: DATA RACE'")}
		Must(t, p.Launch())
		Must(t, p.Wait())
		p.CloseAfter(&watched)
	})
	if !slices.Equal(watched.errors, []string{"script reported:\nWARNING: DATA RACE\n"}) {
		t.Errorf("got %q", watched.errors)
	}
}

func TestProxy(t *testing.T) {
	echo, addr, err := startEcho(t.Context())
	Must(t, err)
	echo.CloseAfter(t)
	proxy := NewProxy(t, addr)
	ask := func(wait time.Duration) error {
		conn, err := net.Dial("tcp", proxy.Addr)
		Must(t, err)
		defer conn.Close()
		Must(t, conn.SetDeadline(time.Now().Add(wait)))
		fmt.Fprintln(conn, "hello")
		_, err = bufio.NewReader(conn).ReadString('\n')
		return err
	}
	for _, c := range []struct {
		name     string
		fault    func()
		wait     time.Duration
		timesOut bool
	}{
		{"cut", proxy.Cut, Timeout, false},
		{"silence", proxy.Silence, 100 * time.Millisecond, true},
		{"delay", func() { proxy.Delay(time.Hour) }, 100 * time.Millisecond, true},
	} {
		c.fault()
		if err := ask(c.wait); err == nil || errors.Is(err, os.ErrDeadlineExceeded) != c.timesOut {
			t.Errorf("%s: got %v", c.name, err)
		}
		proxy.Restore()
		Must(t, ask(Timeout))
	}
}
