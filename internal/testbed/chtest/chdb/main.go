// Command chdb runs ClickHouse from chDB's shared library: chdb LIBRARY ARGUMENT...
//
// It is a program of its own because loading the library needs the system's linker, which would otherwise add
// seconds to the build of every test that uses ClickHouse.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
)

// Loading the library blocks SIGPIPE in the calling thread, and the server's threads inherit that. If they were started
// from another thread, a write to a closed socket would end the process.
func init() { runtime.LockOSThread() }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("give the library, and then the arguments for ClickHouse")
	}
	library, err := purego.Dlopen(args[0], purego.RTLD_NOW)
	if err != nil {
		return err
	}
	var query func(argc int32, argv []*byte) uintptr
	var failure func(result uintptr) string
	purego.RegisterLibFunc(&query, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&failure, library, "chdb_result_error")
	commandLine := append([]string{"clickhouse"}, args[1:]...)
	argv, err := syscall.SlicePtrFromStrings(commandLine)
	if err != nil {
		return err
	}
	if message := failure(query(int32(len(commandLine)), argv)); message != "" {
		return errors.New(message)
	}
	return nil
}
