// Package deploy_test runs real workers as the chart and the unit would. Only their addresses
// change, to loopback, and their folders, to lie under a temporary root.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// host is the part of a machine or a pod that a worker sees.
type host struct {
	*workertest.Worker
	t *testing.T
}

func newHost(t *testing.T) host {
	t.Helper()
	w, err := workertest.Prepare()
	testbed.Must(t, err)
	return host{w, t}
}

// local replaces the folders and the API's address in a text by those of this host.
func (h host) local(text string) string {
	_, port, _ := strings.Cut(h.Addr, ":")
	return strings.NewReplacer(
		"/etc/millrace", h.Dir+"/etc", "/var/lib/millrace", h.Dir+"/var", "=:8083", "="+h.Addr, ":8083", ":"+port,
	).Replace(text)
}

func (h host) write(path, text string) {
	h.t.Helper()
	testbed.Must(h.t, os.MkdirAll(filepath.Dir(h.local(path)), 0o700))
	testbed.Must(h.t, os.WriteFile(h.local(path), []byte(h.local(text)), 0o600))
}

func (h host) start(args, variables []string) {
	h.t.Helper()
	h.Args = args
	for _, variable := range variables {
		h.Env = append(h.Env, h.local(variable))
	}
	testbed.Must(h.t, h.Restart(h.t.Context()))
	h.CloseAfter(h.t)
}

// job is a topic to load into a table.
type job struct {
	t     *testing.T
	db    *chtest.DB
	kafka *kafkatest.Fake
	sent  int
}

func newJob(t *testing.T) *job {
	j := &job{t: t, db: chtest.NewDB(t), kafka: kafkatest.NewFake(t, 1)}
	j.db.Exec("CREATE TABLE events (id UInt64, _partition UInt32, _offset UInt64) ENGINE MergeTree ORDER BY id " +
		chtest.Window)
	testbed.Must(t, j.kafka.CreateTopic(t.Context(), "events", 2))
	return j
}

// create makes the connector, with the name of its database written as given.
func (j *job) create(h host, database string) {
	j.t.Helper()
	testbed.Must(j.t, h.Create(j.t.Context(), "events", map[string]string{
		"topics": "events", "clickhouse.url": j.db.URL, "clickhouse.database": database,
	}))
}

// flows sends a record to each partition, and waits until the table has as many rows as were ever sent.
func (j *job) flows() {
	j.t.Helper()
	j.kafka.Send(j.t, "events", 0, `{"id": 1}`)
	j.kafka.Send(j.t, "events", 1, `{"id": 2}`)
	j.sent += 2
	testbed.Eventually(j.t, "the rows land", func() bool { return j.db.Int("SELECT count() FROM events") == j.sent })
}

// tool runs a program that checks or renders our files, and returns what it printed.
func tool(t *testing.T, input, name string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	if cmd.Err != nil {
		testbed.Skip(t, "this needs "+name+" on PATH")
	}
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}
