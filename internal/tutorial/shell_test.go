package tutorial

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const (
	// exitFinding is the exit code with which "millrace status" reports a failed connector.
	exitFinding = 4
	// noExitDelay keeps a program that was built with the race detector from idling for a second when it exits.
	noExitDelay = "GORACE=atexit_sleep_ms=0"
)

// progressNote matches the lines that a command prints only if it has to wait, as it may on a busy machine.
var progressNote = regexp.MustCompile(`(?m)^Waiting: .*\n`)

// shell runs the page's commands against the test bed's servers.
type shell struct {
	t          *testing.T
	binary     string
	clickhouse *chtest.Server
	kafka      *kafkatest.Fake
	// addresses replaces the page's addresses by those of this test's servers.
	addresses *strings.Replacer
	// lastWorker is the process that $! stands for.
	lastWorker *testbed.Process
}

func newShell(t *testing.T) *shell {
	binary, err := workertest.Binary()
	testbed.Must(t, err)
	workerPorts, err := testbed.FreePorts(2)
	testbed.Must(t, err)
	clickhouse := chtest.New(t, chtest.Options{})
	kafka := kafkatest.NewFake(t, 1)
	etcd := etcdtest.NewCluster(t, 1)
	addresses := strings.NewReplacer(
		"http://localhost:8123", clickhouse.URL,
		"localhost:9092", kafka.Brokers(),
		"http://localhost:2379", etcd.URLs(),
		"127.0.0.1:8083", testbed.Addr(workerPorts[0]),
		"127.0.0.1:8084", testbed.Addr(workerPorts[1]),
	)
	return &shell{t: t, binary: binary, clickhouse: clickhouse, kafka: kafka, addresses: addresses}
}

// run runs one command and returns what it printed.
func (s *shell) run(pageArgs []string, pageStdin string) (string, error) {
	program := pageArgs[0]
	var args []string
	for _, arg := range pageArgs[1:] {
		args = append(args, s.addresses.Replace(arg))
	}
	stdin := s.addresses.Replace(pageStdin)

	switch {
	case program == "millrace" && slices.Contains(args, "&"):
		return "", s.startWorker(args)
	case program == "millrace":
		return s.runMillrace(args, stdin)
	case program == "clickhouse":
		return s.clickhouse.Query(s.t.Context(), flagValue(args, "--query"))
	case program == "kafka-topics.sh":
		return "", s.changeTopic(args)
	case program == "kafka-console-producer.sh":
		messages := strings.Split(strings.TrimSuffix(stdin, "\n"), "\n")
		s.kafka.Send(s.t, flagValue(args, "--topic"), 0, messages...)
		return "", nil
	case program == "kill" && slices.Equal(args, []string{"$!"}):
		return "", s.lastWorker.Stop()
	}
	return "", fmt.Errorf("the test cannot run %q", pageArgs)
}

// startWorker starts a worker in the background, and waits until it has joined the cluster.
func (s *shell) startWorker(args []string) error {
	dir, err := testbed.TempDir("worker")
	if err != nil {
		return err
	}
	isShellSyntax := func(arg string) bool { return arg == "&" || strings.HasPrefix(arg, "2>") }
	address := flagValue(args, "--listen")
	worker, err := testbed.Start(s.t.Context(), testbed.Command{
		Name:  "worker " + address,
		Path:  s.binary,
		Args:  slices.DeleteFunc(args, isShellSyntax),
		Env:   []string{noExitDelay},
		Dir:   dir,
		Ready: testbed.Answers("http://" + address + "/readyz"),
	})
	if err != nil {
		return err
	}
	worker.CloseAfter(s.t)
	s.lastWorker = worker
	return nil
}

// runMillrace runs a client command. It returns stdout and stderr together, as a terminal shows them.
func (s *shell) runMillrace(args []string, stdin string) (string, error) {
	cmd := exec.CommandContext(s.t.Context(), s.binary, args...)
	cmd.Env = append(os.Environ(), noExitDelay, "MILLRACE_URL="+s.addresses.Replace("http://127.0.0.1:8083"))
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()

	exit, exited := errors.AsType[*exec.ExitError](err)
	showsFailedConnector := exited && exit.ExitCode() == exitFinding && args[0] == "status"
	if err != nil && !showsFailedConnector {
		return "", fmt.Errorf("millrace %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return progressNote.ReplaceAllString(string(output), ""), nil
}

// changeTopic does what kafka-topics.sh would do.
func (s *shell) changeTopic(args []string) error {
	topic := flagValue(args, "--topic")
	if slices.Contains(args, "--delete") {
		return s.kafka.DeleteTopic(s.t.Context(), topic)
	}
	partitions, err := strconv.Atoi(flagValue(args, "--partitions"))
	switch {
	case err != nil:
		return err
	case slices.Contains(args, "--create"):
		return s.kafka.CreateTopic(s.t.Context(), topic, partitions)
	case slices.Contains(args, "--alter"):
		return s.kafka.Grow(s.t.Context(), topic, partitions)
	}
	return fmt.Errorf("the test cannot run kafka-topics.sh %q", args)
}

// flagValue returns the argument after a flag, or "" if there is none.
func flagValue(args []string, flag string) string {
	i := slices.Index(args, flag)
	if i < 0 || i+1 == len(args) {
		return ""
	}
	return args[i+1]
}
