package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	schemas, err := filepath.Glob("../../docs/examples/*/schema.sql")
	if len(schemas) != 5 {
		t.Fatalf("found %v, %v", schemas, err)
	}
	kafka := kafkatest.NewFake(t, 1)
	worker := workertest.New(t, "--kafka", kafka.Brokers())
	for _, schema := range schemas {
		dir := filepath.Dir(schema)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			read := func(name string) string {
				text, err := os.ReadFile(filepath.Join(dir, name))
				testbed.Must(t, err)
				return strings.TrimSuffix(string(text), "\n")
			}
			r := &rig{t: t, db: chtest.NewDB(t), kafka: kafka.Cluster, worker: worker}
			r.db.Exec(strings.Split(read("schema.sql"), ";\n")...)
			connector := strings.Replace(read("connector.yaml"), "http://localhost:8123",
				r.db.URL+"\n  clickhouse.database: "+r.db.Name, 1)
			names := regexp.MustCompile(`name: (.+)\nconfig:\n  topics: (.+)`).FindStringSubmatch(connector)
			r.name, r.topic = names[1], names[2]
			testbed.Must(t, kafka.CreateTopic(t.Context(), r.topic, 1))

			if filepath.Base(dir) != "rollup" {
				r.mustCommand(connector, "apply", "-f", "-")
				r.send(0, strings.Split(read("messages.ndjson"), "\n")...)
				r.checkFinalRows(read("query.sql"), read("result.tsv"))
				return
			}
			r.mustCommand(connector, "apply", "-f", "-", "-f", filepath.Join(dir, "pipe.yaml"))
			r.expect(http.MethodPost, "/v0/events?name=visits&wait=true", read("messages.ndjson"), 202, `"quarantined_rows":0`)
			got := r.expect(http.MethodGet, "/v0/pipes/hourly.csv?day=2026-03-01", "", 200)
			if got != read("result.csv")+"\n" {
				t.Errorf("the pipe gives %q", got)
			}
		})
	}
}
