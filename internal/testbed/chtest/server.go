// Package chtest runs a real ClickHouse: the clickhouse binary on PATH, or else chDB in a child process.
// MILLRACE_TEST_CLICKHOUSE_RELEASE picks one of the releases 24.8, 25.8 and 26.7 instead.
//
// Most tests want NewDB, a fresh database on a server that the package's tests share. New gives a server
// of the test's own, to configure, kill and restart. NewReplicatedDB and NewReplicas can hold
// Replicated tables.
package chtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"millrace/internal/testbed"
)

// Options adds XML to a server's configuration. In it, {tcp_port} stands for the server's native port.
type Options struct {
	Config   string // inside <clickhouse>, such as <remote_servers>
	Users    string // inside <users>, beside the default user, who has no password
	Profiles string // inside <profiles>, beside the default profile
	Release  string // such as "24.8", in place of the chosen one
}

// Server is a ClickHouse process. Kill, Stop and Restart keep its ports and its data.
type Server struct {
	*testbed.Process
	Client
	TCPPort int
}

// chDB's own pools are too small for a server.
const serverXML = `<clickhouse>
<listen_host>127.0.0.1</listen_host>
<http_port>%[1]d</http_port>
<tcp_port>{tcp_port}</tcp_port>
<path>%[2]s/data/</path>
<users_config>%[2]s/users.xml</users_config>
<query_log><database>system</database><table>query_log</table></query_log>
<part_log><database>system</database><table>part_log</table></part_log>
<background_schedule_pool_size>32</background_schedule_pool_size>
<background_message_broker_schedule_pool_size>16</background_message_broker_schedule_pool_size>
<background_pool_size>16</background_pool_size>
<background_fetches_pool_size>8</background_fetches_pool_size>
<background_common_pool_size>8</background_common_pool_size>
%[3]s
</clickhouse>`

const usersXML = `<clickhouse>
<profiles><default/>%s</profiles>
<quotas><default/></quotas>
<users>
<default><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks>
<access_management>1</access_management></default>
%s
</users>
</clickhouse>`

// chDB serves for as long as its query runs.
const serveForever = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT sleep(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null`

// Start starts a server. If it must fetch ClickHouse first, it shows the progress on standard error.
func Start(ctx context.Context, options Options) (*Server, error) {
	ports, err := testbed.FreePorts(2)
	if err != nil {
		return nil, err
	}
	dir, err := testbed.TempDir("clickhouse")
	if err != nil {
		return nil, err
	}
	s := &Server{Client: Client{URL: "http://" + testbed.Addr(ports[0])}, TCPPort: ports[1]}
	write := func(name, xml string) error {
		xml = strings.ReplaceAll(xml, "{tcp_port}", strconv.Itoa(s.TCPPort))
		return os.WriteFile(filepath.Join(dir, name), []byte(xml), 0o600)
	}
	if err := errors.Join(
		write("config.xml", fmt.Sprintf(serverXML, ports[0], dir, options.Config)),
		write("users.xml", fmt.Sprintf(usersXML, options.Profiles, options.Users)),
	); err != nil {
		return nil, err
	}
	command, err := s.command(ctx, cmp.Or(options.Release, ChosenRelease()), dir, ports[0])
	if err != nil {
		return nil, err
	}
	command.Dir = dir
	command.Ready = func(ctx context.Context) error {
		_, err := s.Query(ctx, "SELECT 1")
		return err
	}
	s.Process, err = testbed.Start(ctx, command)
	return s, err
}

// SetRelease makes the next Restart run release 24.8 or 25.8, on the same data and ports.
func (s *Server) SetRelease(ctx context.Context, release string) error {
	if wheels[release] == nil {
		return fmt.Errorf("a server cannot change to release %q: use 24.8 or 25.8", release)
	}
	command, err := wholeServer(ctx, build{wheel: wheels[release]}, s.Dir)
	if err != nil {
		return err
	}
	s.Path = command.Path
	s.Args = command.Args
	return nil
}

func configFlag(dir string) string { return "--config-file=" + filepath.Join(dir, "config.xml") }

func (s *Server) command(ctx context.Context, release, dir string, httpPort int) (testbed.Command, error) {
	b, err := buildOf(release)
	if err != nil {
		return testbed.Command{}, err
	}
	if !b.embedded() {
		return wholeServer(ctx, b, dir)
	}
	library, err := engineLibrary(ctx, os.Stderr)
	if err != nil {
		return testbed.Command{}, err
	}
	launcher, err := engineLauncher()
	return testbed.Command{Name: "ClickHouse", Path: launcher, Args: []string{
		library, configFlag(dir), "--path=" + filepath.Join(dir, "data"), "--listen_host=127.0.0.1",
		"--http_port=" + strconv.Itoa(httpPort), "--tcp_port=" + strconv.Itoa(s.TCPPort), "--query", serveForever,
	}}, err
}

func wholeServer(ctx context.Context, b build, dir string) (command testbed.Command, err error) {
	command = testbed.Command{Path: b.binary, Args: []string{"server"}}
	if b.wheel != nil {
		command, err = b.wheel.command(ctx, os.Stderr)
	}
	command.Name = "ClickHouse"
	command.Args = append(command.Args, configFlag(dir), "--", "--logger.console=1", "--logger.level=warning",
		"--access_control_path="+filepath.Join(dir, "access"))
	// Without its watchdog, the process that we signal is the server itself.
	command.Env = []string{"CLICKHOUSE_WATCHDOG_ENABLE=0"}
	return command, err
}

// New starts a server for this test alone.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), options)
	testbed.Must(t, err)
	s.CloseAfter(t)
	return s
}

var shared = sync.OnceValues(func() (*Server, error) { return Start(context.Background(), Options{}) })

// Shared returns the server that this package's tests share. Do not stop it.
func Shared(t testing.TB) *Server {
	t.Helper()
	s, err := shared()
	testbed.Must(t, err)
	return s
}

// NewDB makes a database on this server. It is removed together with the server.
func (s *Server) NewDB(t testing.TB) *DB {
	t.Helper()
	return createDB(t, s.URL, testbed.Unique("test"))
}

// NewDB makes a database on the shared server, and drops it after the test.
func NewDB(t testing.TB) *DB {
	t.Helper()
	db := Shared(t).NewDB(t)
	t.Cleanup(db.drop)
	return db
}
