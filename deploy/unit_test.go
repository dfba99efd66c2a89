package deploy_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/restapi/access"
)

// lines returns the first group of each line of a file that matches.
func lines(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile("systemd/" + file)
	testbed.Must(t, err)
	for _, match := range regexp.MustCompile("(?m)^"+pattern+"$").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	return found
}

// startUnit starts a worker with those lines of the environment file that match.
func startUnit(h host, pattern string, swap *strings.Replacer) {
	variables := lines(h.t, "millrace.service", "Environment=(.*)")
	for _, variable := range lines(h.t, "millrace.env", pattern) {
		variables = append(variables, swap.Replace(variable))
	}
	h.start(strings.Fields(lines(h.t, "millrace.service", "ExecStart=(.*)")[0])[1:], variables)
}

func TestTheUnitLoadsAndKeepsItsConnectorsOverARestart(t *testing.T) {
	t.Parallel()
	j, h := newJob(t), newHost(t)
	startUnit(h, "(MILLRACE_.*)", strings.NewReplacer("localhost:9092", j.kafka.Brokers()))
	j.create(h, j.db.Name)
	j.flows()
	testbed.Must(t, h.Stop())
	_, err := os.Stat(h.local("/var/lib/" + lines(t, "millrace.service", "StateDirectory=(.*)")[0] + "/etcd"))
	testbed.Must(t, err)
	testbed.Must(t, h.Restart(t.Context()))
	j.flows()
}

func TestTheUnitLoadsWithItsCommentedLines(t *testing.T) {
	t.Parallel()
	j, h := newJob(t), newHost(t)
	token, hash := access.NewToken()
	h.write("/etc/millrace/logins.yaml", "- {name: ops, roles: [admin], hash: '"+hash+"'}")
	h.Header = map[string][]string{"Authorization": {"Bearer " + token}}
	startUnit(h, "#?(MILLRACE_.*)", strings.NewReplacer(
		"localhost:9092", j.kafka.Brokers(), "0.0.0.0", "127.0.0.1", "_CLICKHOUSE=", "_CLICKHOUSE="+j.db.Name,
		"http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379", etcdtest.NewCluster(t, 1).URLs()))
	j.create(h, "${env:MILLRACE_SECRET_CLICKHOUSE}")
	j.flows()
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	h := newHost(t)
	unit := strings.Join(lines(t, "millrace.service", "(.*)"), "\n")
	h.write("/etc/millrace/millrace.service", strings.Replace(unit, "/usr/local/bin/millrace", h.Path, 1))
	// systemd only warns about a key that it does not know, so the exit status is not enough.
	output, err := tool(t, "", "systemd-analyze", "verify", h.local("/etc/millrace/millrace.service"))
	if err != nil || strings.Contains(output, "millrace") {
		t.Errorf("%v\n%s", err, output)
	}
}
