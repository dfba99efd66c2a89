package chtest

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

// NewRestartable starts a server for this test alone, and reports whether it can hold Replicated
// tables. The embedded engine cannot, unless MILLRACE_TEST_REPLICA_LAUNCHER names a command that
// runs a server with Replicated tables. The command gets --dir, --http-port and --tcp-port.
func NewRestartable(t testing.TB) (s *Server, replicated bool) {
	t.Helper()
	b, err := chosenBuild()
	testbed.Must(t, err)
	if !b.embedded() {
		return NewReplica(t, Options{}), true
	}
	launcher := strings.Fields(os.Getenv("MILLRACE_TEST_REPLICA_LAUNCHER"))
	if len(launcher) == 0 {
		return New(t, Options{}), false
	}
	ports, portsErr := testbed.FreePorts(2)
	dir, dirErr := testbed.TempDir("replica")
	testbed.Must(t, errors.Join(portsErr, dirErr))
	s = &Server{Client: Client{URL: "http://" + testbed.Addr(ports[0])}, TCPPort: ports[1]}
	s.Process, err = testbed.Start(t.Context(), testbed.Command{
		Name: "ClickHouse", Path: launcher[0], Dir: dir,
		Args: append(launcher[1:], "--dir", dir, "--http-port", strconv.Itoa(ports[0]),
			"--tcp-port", strconv.Itoa(ports[1])),
		Ready: func(ctx context.Context) error { return s.Run(ctx, "SELECT 1") },
	})
	testbed.Must(t, err)
	s.CloseAfter(t)
	return s, true
}

// NewReplica starts a server for this test alone that can hold Replicated tables, and fetches parts
// from the other such servers. It skips the test on the embedded engine.
func NewReplica(t testing.TB, options Options) *Server {
	t.Helper()
	b, err := chosenBuild()
	testbed.Must(t, err)
	if b.embedded() {
		t.Skip(cannotFetch)
	}
	s, err := startReplica(t.Context(), options)
	testbed.Must(t, err)
	s.CloseAfter(t)
	return s
}

// NewRestartableReplicas starts two servers as NewReplica does, and makes one database on both.
func NewRestartableReplicas(t testing.TB, options Options) ([]*Server, Replicas) {
	t.Helper()
	name := testbed.Unique("test")
	servers := []*Server{NewReplica(t, options), NewReplica(t, options)}
	return servers, Replicas{createDB(t, servers[0].URL, name), createDB(t, servers[1].URL, name)}
}
