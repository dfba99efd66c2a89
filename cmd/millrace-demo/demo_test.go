package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

type demoInput struct {
	Args     []string
	Keyboard string
	Source   string
}

// The demo runs as a process of its own, so that the tests see its exit status and what it leaves.
var demoCommand = testbed.Role("demo", func(in demoInput) (err error) {
	os.Args = append(os.Args[:1], in.Args...)
	if err := os.Chdir(in.Source); err != nil {
		return err
	}
	if os.Stdin, err = os.Open(in.Keyboard); err == nil {
		main()
	}
	return err
})

func launchDemo(t *testing.T, args ...string) (demo *testbed.Process, keyboard io.Writer) {
	// A first download or build can outlast the waits below, so both happen here.
	chtest.Shared(t)
	_, err := workertest.Binary()
	testbed.Must(t, err)
	source, err := os.Getwd()
	testbed.Must(t, err)
	dir := t.TempDir()
	keys := filepath.Join(dir, "keyboard")
	testbed.Must(t, syscall.Mkfifo(keys, 0o600))
	pipe, err := os.OpenFile(keys, os.O_RDWR, 0)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	command, err := demoCommand(demoInput{Args: args, Keyboard: keys, Source: source})
	testbed.Must(t, err)
	command.Dir = dir
	demo = &testbed.Process{Command: command}
	testbed.Must(t, demo.Launch())
	demo.CloseAfter(t)
	return demo, pipe
}

func TestRowsAreVerified(t *testing.T) {
	demo, _ := launchDemo(t, "--rows", "20001")
	testbed.Must(t, demo.Wait())
	if !strings.Contains(demo.Log(), "Verified: each of the 20001 events") {
		t.Error("it did not say that it verified the table")
	}
}

func TestKillAWorkerThenInterrupt(t *testing.T) {
	testbed.Slow(t)
	demo, keyboard := launchDemo(t)
	shows := func(what, pattern string) {
		t.Helper()
		since, expected := len(demo.Log()), regexp.MustCompile(pattern)
		testbed.Eventually(t, what, func() bool {
			if !demo.Running() {
				t.Fatal("the demo ended")
			}
			return expected.MatchString(demo.Log()[since:])
		})
	}
	loading := func(worker, partitions int) string {
		return fmt.Sprintf(`worker-%d +\S+ +up +[1-9]\S* +\S+ ( \d+){%d}\n`, worker, partitions)
	}
	shows("three workers load", loading(1, 4)+loading(2, 4)+loading(3, 4))
	fmt.Fprintln(keyboard, "1")
	shows("the other two take over", `worker-1 +\S+ +dead +0 +0 +\n`+loading(2, 6)+loading(3, 6))
	fmt.Fprintln(keyboard, "1")
	shows("it takes its share again", loading(1, 4)+loading(2, 4)+loading(3, 4))

	demo.Signal(os.Interrupt)
	testbed.Must(t, demo.Wait())
	hints, _, _ := strings.Cut(demo.Log(), "\nworker-3 ")
	for _, addr := range regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(hints, -1) {
		testbed.Eventually(t, addr+" is closed", func() bool {
			conn, err := net.Dial("tcp", addr)
			return err != nil || conn.Close() != nil
		})
	}
	log := regexp.MustCompile(`tail -f (\S+)`).FindStringSubmatch(hints)[1]
	if _, err := os.Stat(filepath.Dir(filepath.Dir(log))); !os.IsNotExist(err) {
		t.Errorf("its folder is left: %v", err)
	}
}

func TestVerifyFindsWrongTables(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec(createTable)
	for rows, want := range map[string]string{
		"(0, 0), (1, 0.01)":            "",
		"(0, 0)":                       "1 of 2 events are missing, and 0 rows",
		"(0, 0), (1, 0.01), (1, 0.01)": "0 of 2 events are missing, and 1 rows",
		"(1, 0.01), (1, 0.01)":         "1 of 2 events are missing, and 1 rows",
		"(0, 0), (1, 0.02)":            "1 of 2 events are missing, and 1 rows",
	} {
		db.Exec("TRUNCATE events", "INSERT INTO events (id, amount) SETTINGS insert_deduplicate = 0 VALUES "+rows)
		err := verify(t.Context(), db.Client, 2)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", rows, err, want)
		}
	}
}
