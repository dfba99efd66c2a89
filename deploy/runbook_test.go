package deploy_test

import (
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func (h host) command(input string, args ...string) string {
	h.t.Helper()
	output, err := tool(h.t, input, h.Path, append(args, "--url", h.URL)...)
	if err != nil {
		h.t.Fatalf("millrace %v: %v\n%s", args, err, output)
	}
	return output
}

func TestTheRunbookRebuildsALostEtcd(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	j, lost, rebuilt := newJob(t), newHost(t), newHost(t)
	lost.start(append(lost.Args, "--kafka", j.kafka.Brokers()), nil)
	j.create(lost, j.db.Name)
	exported := lost.command("", "export")
	j.flows()
	j.flows()
	lost.Kill()

	rebuilt.start(append(rebuilt.Args, "--kafka", j.kafka.Brokers()), nil)
	rebuilt.command(exported+"initial_state: STOPPED\n", "apply", "-f", "-")
	ends := j.db.Lines("SELECT format('events:{}={}', _partition, max(_offset) + 1) FROM events GROUP BY _partition")
	rebuilt.command("", "offsets", "events", "--set", strings.Join(ends, ","))
	rebuilt.command("", "resume", "events")
	j.flows()
	testbed.Must(t, rebuilt.Stop())
	if got := j.db.Text("SELECT count(), uniqExact(_partition, _offset) FROM events"); got != "6\t6" {
		t.Errorf("the table has rows and records %q, want 6 of each", got)
	}
}
