// Package monitoring_test checks the alerts and the dashboard against the metrics that a real worker serves.
package monitoring_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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

var metricName = regexp.MustCompile(`\b(millrace|process|go)_[a-z_]+`)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

func scrape(t *testing.T, w *workertest.Worker) string {
	t.Helper()
	status, reply, err := w.Raw(t.Context(), http.MethodGet, "/metrics", nil)
	if err != nil || status != http.StatusOK {
		t.Fatalf("/metrics gave %d %s %v", status, reply, err)
	}
	return string(reply)
}

// cluster is two workers that load the two partitions of topic events through a proxy.
type cluster struct {
	t       *testing.T
	db      *chtest.DB
	proxy   *chtest.Proxy
	kafka   *kafkatest.Fake
	workers []*workertest.Worker
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, db: chtest.NewDB(t), kafka: kafkatest.NewFake(t, 1)}
	c.proxy = chtest.NewProxy(t, c.db.URL)
	c.db.Exec("CREATE TABLE events (id UInt8) ENGINE MergeTree ORDER BY id " + chtest.Window)
	testbed.Must(t, c.kafka.CreateTopic(t.Context(), "events", 2))
	etcd := etcdtest.NewCluster(t, 1)
	for range 2 {
		c.workers = append(c.workers, workertest.New(t, "--etcd", etcd.URLs(), "--kafka", c.kafka.Brokers()))
	}
	testbed.Must(t, c.workers[0].Create(t.Context(), "events", map[string]string{
		"topics": "events", "clickhouse.url": c.proxy.URL, "clickhouse.database": c.db.Name, "batch.max.ms": "50",
		"errors.tolerance": "all",
	}))
	return c
}

// await waits until the sum of a series over all workers exists and lies between two values.
func (c *cluster) await(series string, least, most float64) {
	c.t.Helper()
	line := regexp.MustCompile(`(?m)^millrace_` + series + `(?:{.*})? (\S+)$`)
	testbed.EventuallyNil(c.t, fmt.Sprint(series, " is from ", least, " to ", most), func() error {
		sum, found := 0.0, line.FindAllStringSubmatch(scrape(c.t, c.workers[0])+scrape(c.t, c.workers[1]), -1)
		for _, match := range found {
			value, err := strconv.ParseFloat(match[1], 64)
			testbed.Must(c.t, err)
			sum += value
		}
		if len(found) == 0 || sum < least || sum > most {
			return fmt.Errorf("it is %q", found)
		}
		return nil
	})
}

func TestMetricsFollowALoadAnOutageAndADoubt(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	c := newCluster(t)
	c.kafka.Send(t, "events", 0, `{"id": 1}`, `{"id": 300}`)
	c.kafka.Send(t, "events", 1, `{"id": 2}`, `{"id": 3}`)
	c.await("rows_total", 3, 3)
	c.await("batch_rows_sum", 3, 3)
	c.await("insert_seconds_count", 1, 3)
	c.await("dead_letters_total", 1, 1)
	c.await("lag_records", 0, 0)
	c.await("stalled_seconds", 0, 0)
	c.await("leader", 1, 1)
	c.await("workers", 2, 2)

	c.db.Exec("CREATE TABLE other AS events")
	c.proxy.Inject(chtest.Always, chtest.Swallow)
	c.kafka.Send(t, "events", 0, `{"id": 4}`)
	c.await("retries_total", 1, 1000)
	c.await("stalled_seconds", 1, 1000)
	c.await("lag_seconds", 1, 1000)
	// The partition is no longer read, and its lag must grow all the same.
	c.kafka.Send(t, "events", 0, `{"id": 5}`, `{"id": 6}`)
	c.await("lag_records", 3, 3)

	c.db.Exec("EXCHANGE TABLES events AND other")
	c.await("batches_in_doubt", 1, 1)
	c.await(`connector_state{connector="events",state="FAILED"}`, 1, 1)
	c.proxy.Heal()
	batches, err := c.workers[0].Batches(t.Context(), "events")
	testbed.Must(t, err)
	testbed.Must(t, c.workers[0].Call(t.Context(), http.MethodPost,
		"/connectors/events/batches/"+batches[0].ID+"/resolve", map[string]string{"action": "resend"}, nil))
	c.await("rows_total", 6, 6)
	for _, series := range []string{"batches_in_doubt", "stalled_seconds", "lag_records", "lag_seconds"} {
		c.await(series, 0, 0)
	}

	// An idle connector whose Kafka is down must not look caught up.
	c.kafka.Stop()
	c.await("stalled_seconds", 1, 1000)
	testbed.Must(t, c.kafka.Restart())
	c.await("stalled_seconds", 0, 0)

	testbed.Must(t, c.workers[0].Delete(t.Context(), "events"))
	testbed.Eventually(t, "a deleted connector has no series", func() bool {
		return !strings.Contains(scrape(t, c.workers[0]), "connector=")
	})
}

func TestWhatTheRulesTheDashboardAndTheRunbookNameExists(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kafka.Send(t, "events", 0, `{"id": 1}`)
	c.await("last_insert_seconds", 0, 1000)
	c.await("lag_records", 0, 0)
	exposed := scrape(t, c.workers[0]) + scrape(t, c.workers[1])
	runbook := read(t, "../../docs/runbook.md")
	for _, text := range []string{read(t, "alerts.yaml"), read(t, "dashboard.json"), runbook} {
		names := metricName.FindAllString(text, -1)
		if len(names) == 0 {
			t.Errorf("no metric in %.60q", text)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(exposed) {
				t.Errorf("no worker has the metric %s", name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (millrace_\w+)`).FindAllStringSubmatch(exposed, -1) {
		if !strings.Contains(runbook, "`"+match[1]+"`") {
			t.Errorf("the runbook lacks the metric %s", match[1])
		}
	}
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yaml"), -1) {
		if !strings.Contains(runbook, "### "+match[1]+"\n") {
			t.Errorf("the runbook lacks the alert %s", match[1])
		}
	}
	for _, match := range regexp.MustCompile(`[{,](\w+)="`).FindAllStringSubmatch(exposed, -1) {
		if !slices.Contains([]string{"connector", "state", "cause", "version", "le", "quantile"}, match[1]) {
			t.Errorf("is the label %s bounded?", match[1])
		}
	}

	for profile, want := range map[string]int{
		"heap": 200, "profile?seconds=1": 200, "profile?seconds=9999": 400, "cmdline": 404,
	} {
		status, reply, err := c.workers[0].Raw(t.Context(), http.MethodGet, "/debug/pprof/"+profile, nil)
		if err != nil || status != want || len(reply) == 0 {
			t.Errorf("%s gave %d, %v; want %d", profile, status, err, want)
		}
	}
	promtool(t, scrape(t, c.workers[0]), "check", "metrics")
}

func TestPromtoolPassesTheRulesAndTheDashboard(t *testing.T) {
	promtool(t, "", "test", "rules", "alerts_test.yaml")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testbed.Must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules = fmt.Appendf(rules, "  - {record: panel%d_%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testbed.Must(t, os.WriteFile(file, bytes.ReplaceAll(rules, []byte("$__rate_interval"), []byte("1m")), 0o600))
	promtool(t, "", "check", "rules", "alerts.yaml", file)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	if cmd.Err != nil {
		testbed.Skip(t, "this needs promtool on PATH")
	}
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}
