// Package compose holds the files that docker-compose.yml mounts, and a test that needs no Docker.
package compose

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const root = "../.."

type service struct {
	Image                   string
	Command, Ports, Volumes []string
	Deploy                  struct{ Replicas int }
	Healthcheck             struct{ Test []string }
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	testbed.Must(t, err)
	return string(text)
}

func services(t *testing.T) map[string]service {
	t.Helper()
	var file struct{ Services map[string]service }
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, "docker-compose.yml")), &file))
	return file.Services
}

// mounted returns the file that the service sees at a path with this ending.
func (s service) mounted(t *testing.T, ending string) string {
	t.Helper()
	for _, volume := range s.Volumes {
		if parts := strings.Split(volume, ":"); strings.HasSuffix(parts[1], ending) {
			return read(t, parts[0])
		}
	}
	t.Fatalf("nothing is mounted at %s", ending)
	return ""
}

func TestImagesArePinnedAndPortsAreOnLoopback(t *testing.T) {
	for name, s := range services(t) {
		if _, tag, _ := strings.Cut(s.Image, ":"); s.Image != "" && strings.Count(tag, ".") < 2 {
			t.Errorf("%s: the image %s is not pinned", name, s.Image)
		}
		for _, port := range s.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
		if len(s.Healthcheck.Test) == 0 && !strings.HasPrefix(name, "example-") {
			t.Errorf("%s has no health check", name)
		}
		for _, volume := range s.Volumes {
			if source, _, _ := strings.Cut(volume, ":"); strings.HasPrefix(source, "./") {
				read(t, source)
			}
		}
	}
}

// The workers get the file's flags, SQL, events and config. Only addresses change, and the name of
// the database, because other tests share the replicas.
func TestExampleLoads(t *testing.T) {
	all := services(t)
	replicas, kafka, etcd := chtest.NewReplicas(t), kafkatest.NewFake(t, 1), etcdtest.NewCluster(t, 1)
	swap := strings.NewReplacer(
		"http://etcd:2379", etcd.URLs(), "kafka:19092", kafka.Brokers(),
		"http://clickhouse-1:8123", replicas[0].URL, "http://clickhouse-2:8123", replicas[1].URL,
		`"default"`, `"`+replicas[0].Name+`"`,
	)
	replicas[:1].Exec(all["clickhouse-1"].mounted(t, ".sql"))
	replicas[1:].Exec(all["clickhouse-2"].mounted(t, ".sql"))
	testbed.Must(t, kafka.CreateTopic(t.Context(), "events", 12))
	for i, event := range slices.Collect(strings.Lines(all["example-topic"].mounted(t, "/events.ndjson"))) {
		kafka.Send(t, "events", i, strings.TrimSpace(event))
	}

	api := startWorker(t, all["api"], swap)
	for range all["worker"].Deploy.Replicas {
		startWorker(t, all["worker"], swap)
	}

	curl := all["example-connector"]
	after := func(flag string) string { return curl.Command[slices.Index(curl.Command, flag)+1] }
	target, err := url.Parse(curl.Command[len(curl.Command)-1])
	testbed.Must(t, err)
	config := swap.Replace(curl.mounted(t, strings.TrimPrefix(after("--json"), "@")))
	api.Header = http.Header{"Host": {target.Host}}
	status, reply, err := api.Raw(t.Context(), after("-X"), target.Path, []byte(config))
	if err != nil || status != http.StatusCreated {
		t.Fatalf("creating the connector gave %d %s %v", status, reply, err)
	}

	testbed.Eventually(t, "three workers have loaded the events", func() bool {
		partitions, err := api.Partitions(t.Context(), "events")
		testbed.Must(t, err)
		workers, loaded := map[string]bool{}, int64(0)
		for _, p := range partitions {
			if p.State == "RUNNING" {
				workers[p.Worker], loaded = true, loaded+p.Offset
			}
		}
		return len(workers) == 3 && loaded == 3
	})
	var rows []string
	if replicas.CanFetch() {
		replicas.Sync()
	} else {
		rows = replicas[1].Lines("SELECT * FROM events")
	}
	rows = append(rows, replicas[0].Lines("SELECT * FROM events")...)
	slices.Sort(rows)
	if want := []string{
		"1\t2026-03-01 09:00:00.000\tview\t0",
		"2\t2026-03-01 09:00:04.250\torder\t19.99",
		"3\t2026-03-01 10:30:00.000\trefund\t5",
	}; !slices.Equal(rows, want) {
		t.Errorf("the table holds %q, want %q", rows, want)
	}
}

func startWorker(t *testing.T, s service, swap *strings.Replacer) *workertest.Worker {
	t.Helper()
	w, err := workertest.Prepare()
	testbed.Must(t, err)
	own := strings.NewReplacer("0.0.0.0:8083", w.Addr, "127.0.0.1:8083", w.Addr)
	w.Args = nil
	for _, arg := range s.Command {
		w.Args = append(w.Args, own.Replace(swap.Replace(arg)))
	}
	w.Ready = testbed.Answers(own.Replace(s.Healthcheck.Test[len(s.Healthcheck.Test)-1]))
	testbed.Must(t, w.Restart(t.Context()))
	w.CloseAfter(t)
	return w
}
