package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// exchange is one request of the script. It is repeated until its reply has the code and holds the
// words, if it is a GET: both servers act a little after they answer.
type exchange struct {
	request string
	body    any
	code    int
	words   string
}

func (r *rig) script() []exchange {
	c, plugin := "/connectors/"+r.name, "/connector-plugins/ClickHouseSink/config"
	config := r.config("connector.class", "ClickHouseSink", "overlap", "allow")
	create := func(name, state string) any {
		return map[string]any{"name": name, "config": config, "initial_state": state}
	}
	offsets := func(offset string) string {
		return fmt.Sprintf(`{"offsets": [{"partition": {"kafka_topic": %q, "kafka_partition": "0"}, "offset": %s}]}`,
			r.topic, offset)
	}
	running := exchange{"GET " + c + "/status", nil, 200, `"id":0,"state":"RUNNING"`}
	return []exchange{
		{"GET /health", nil, 200, "healthy"},
		{"GET /", nil, 200, ""},
		{"GET /nothing", nil, 404, ""},
		{"DELETE /connectors", nil, 405, ""},
		{"GET /connector-plugins", nil, 200, `"class":"ClickHouseSink","type":"sink"`},
		{"GET " + plugin, nil, 200, "clickhouse.url"},
		{"GET /connector-plugins/Other/config", nil, 404, ""},
		{"PUT " + plugin + "/validate", r.config("connector.class", "ClickHouseSink", "name", r.name), 200,
			`"error_count":0`},
		{"PUT " + plugin + "/validate", r.config("connector.class", "ClickHouseSink", "name", r.name, "tasks.max", "0"), 200,
			`"error_count":1`},
		{"PUT " + plugin + "/validate", r.config("connector.class", "Other"), 400, ""},

		{"GET " + c, nil, 404, ""},
		{"GET " + c + "/config", nil, 404, ""},
		{"PATCH " + c + "/config", config, 404, ""},
		{"GET " + c + "/status", nil, 404, ""},
		{"GET " + c + "/tasks", nil, 404, ""},
		{"GET " + c + "/offsets", nil, 404, ""},
		{"DELETE " + c + "/offsets", nil, 404, ""},
		{"PUT " + c + "/pause", nil, 404, ""},
		{"PUT " + c + "/resume", nil, 404, ""},
		{"PUT " + c + "/stop", nil, 404, ""},
		{"POST " + c + "/restart", nil, 404, ""},
		{"DELETE " + c, nil, 404, ""},
		{"GET " + c + "/topics", nil, 200, `{"topics":[]}`},
		{"PUT " + c + "/topics/reset", nil, 202, ""},

		{"POST /connectors", map[string]any{"name": r.name, "config": r.config("name", "other")}, 400, ""},
		{"POST /connectors", map[string]any{"name": r.name,
			"config": map[string]string{"connector.class": "ClickHouseSink"}}, 400, "error(s)"},
		{"POST /connectors/", create(" "+r.name+" ", "running"), 201, `"name":"` + r.name + `"`},
		{"POST /connectors", create(r.name, "RUNNING"), 409, "already exists"},
		running,
		{"GET /connectors/", nil, 200, r.name},
		{"GET /connectors?expand=status&expand=info&expand=other", nil, 200, `"task":0`},
		{"GET " + c, nil, 200, `"task":0`},
		{"GET " + c + "/config", nil, 200, ""},
		{"GET " + c + "/tasks", nil, 200, `"task":0`},
		{"GET " + c + "/tasks/0/status", nil, 200, "RUNNING"},
		{"GET " + c + "/tasks/7/status", nil, 404, ""},
		{"GET " + c + "/tasks/x/status", nil, 404, ""},
		{"GET " + c + "/topics", nil, 200, r.topic},
		{"GET " + c + "/offsets", nil, 200, `"kafka_partition":0`},
		{"PUT " + c + "/topics/reset", nil, 202, ""},
		{"POST " + c + "/restart?includeTasks=true&onlyFailed=true", nil, 202, `"id":0,"state":"RUNNING"`},
		{"PUT " + c + "/config", r.config("name", "other"), 400, ""},
		{"PUT " + c + "/config", config, 200, ""},
		{"PATCH " + c + "/config", `{"tasks.max": 1, "batch.max.ms": null}`, 200, `"tasks.max":"1"`},
		running,
		{"POST " + c + "/restart?includeTasks=false&onlyFailed=false", nil, 204, ""},
		running,
		{"POST " + c + "/restart?includeTasks=true", nil, 202, `"id":0,"state":"RESTARTING"`},
		running,
		{"POST " + c + "/tasks/0/restart", nil, 204, ""},
		{"POST " + c + "/tasks/7/restart", nil, 404, ""},

		{"PUT " + c + "/pause", nil, 202, ""},
		{"PUT " + c + "/pause", nil, 202, ""},
		{"GET " + c + "/status", nil, 200, `"id":0,"state":"PAUSED"`},
		{"PATCH " + c + "/offsets", offsets(`{"kafka_offset": 1}`), 400, "STOPPED"},
		{"DELETE " + c + "/offsets", nil, 400, "STOPPED"},
		{"PUT " + c + "/stop", nil, 204, ""},
		{"GET " + c + "/status", nil, 200, `"tasks":[]`},
		{"GET " + c + "/status", nil, 200, "STOPPED"},
		{"GET " + c + "/tasks", nil, 200, "[]"},
		{"PATCH " + c + "/offsets", `{"offsets": []}`, 400, ""},
		{"PATCH " + c + "/offsets", offsets(`{"kafka_offset": "x"}`), 400, ""},
		{"PATCH " + c + "/offsets", offsets(`{"kafka_offset": "1"}`), 200, "altered"},
		{"GET " + c + "/offsets", nil, 200, `"kafka_offset":1}`},
		{"PATCH " + c + "/offsets", offsets("null"), 200, ""},
		{"DELETE " + c + "/offsets", nil, 200, "reset"},
		{"GET " + c + "/offsets", nil, 200, `{"offsets":[]}`},
		{"PUT " + c + "/resume", nil, 202, ""},
		running,
		{"DELETE " + c, nil, 204, ""},
		{"GET " + c + "/status", nil, 404, ""},

		{"POST /connectors", create(r.name+"b", "stopped"), 201, ""},
		{"GET " + c + "b/status", nil, 200, "STOPPED"},
		{"DELETE " + c + "b", nil, 204, ""},
		{"POST /connectors", create(r.name+"c", "Paused"), 201, ""},
		{"GET " + c + "c/status", nil, 200, "PAUSED"},
		{"DELETE " + c + "c", nil, 204, ""},
		{"PUT " + c + "d/config", config, 201, ""},
		{"DELETE " + c + "d", nil, 204, ""},

		{"PUT /admin/loggers/root", `{"level": "ERROR"}`, 200, "["},
		{"PUT /admin/loggers/root?scope=cluster", `{"level": "WARN"}`, 204, ""},
		{"PUT /admin/loggers/root", `{}`, 400, ""},
		{"PUT /admin/loggers/root", `{"level": "LOUD"}`, 404, ""},
		{"GET /admin/loggers/nothing", nil, 404, ""},
	}
}

// play returns the fields of each reply.
func (r *rig) play(api workertest.API, script []exchange) (replies []map[string]bool) {
	for _, e := range script {
		method, path, _ := strings.Cut(e.request, " ")
		testbed.EventuallyNil(r.t, api.URL+": "+e.request, func() error {
			status, reply, err := api.Raw(r.t.Context(), method, path, payload(r.t, e.body))
			if err == nil && status == e.code && strings.Contains(string(reply), e.words) {
				var value any
				_ = json.Unmarshal(reply, &value) // an empty reply has no fields
				replies = append(replies, map[string]bool{})
				addFields(replies[len(replies)-1], "$", value)
				return nil
			}
			//nolint:errorlint // err may be nil
			err = fmt.Errorf("%s: %s gives %d %.600s (%v), want %d with %s",
				api.URL, e.request, status, reply, err, e.code, e.words)
			// Kafka Connect asks its clients to retry a 409.
			if method != "GET" && status != 409 {
				r.t.Fatal(err)
			}
			return err
		})
	}
	return replies
}

// addFields notes each path in a JSON value, with its type unless it is null.
func addFields(fields map[string]bool, path string, value any) {
	switch v := value.(type) {
	case nil:
		return
	case map[string]any:
		for key, child := range v {
			addFields(fields, path+"."+key, child)
		}
	case []any:
		for _, child := range v {
			addFields(fields, path+"[]", child)
		}
	}
	fields[fmt.Sprintf("%s is %T", path, value)] = true
}

func TestConnectRoutes(t *testing.T) {
	r := newRig(t)
	r.fill(0, 10)
	r.play(r.worker.API, append(r.script(),
		// Kafka Connect 4.4 answers these two with 500.
		exchange{"POST /connectors", `{"name": "c", "config": {}, "initial_state": "asleep"}`, 400, "initial_state"},
		exchange{"PUT /connector-plugins/ClickHouseSink/config/validate", r.config(), 400, "connector.class"},
		exchange{"GET /admin/loggers/", nil, 200, `{"root":{"level":"WARN","last_modified":1`},
		exchange{"GET /admin/loggers/root", nil, 200, `{"level":"WARN"`},
		exchange{"PUT /admin/loggers/org.apache.kafka", `{"level": "DEBUG"}`, 200, "[]"},
		exchange{"GET /openapi.yaml", nil, 200, "openapi: 3"},
	))
}

// .ci/connect runs the Kafka Connect that this needs.
func TestSideBySideWithKafkaConnect(t *testing.T) {
	url, brokers := os.Getenv("MILLRACE_TEST_CONNECT"), os.Getenv("MILLRACE_TEST_CONNECT_KAFKA")
	if url == "" || brokers == "" {
		testbed.Skip(t, "MILLRACE_TEST_CONNECT and MILLRACE_TEST_CONNECT_KAFKA name no Kafka Connect and its brokers")
	}
	t.Parallel()
	kafka, err := kafkatest.Connect(strings.Split(brokers, ","))
	testbed.Must(t, err)
	t.Cleanup(kafka.Close)
	r := newRigOn(t, kafka)
	r.fill(0, 10)
	// Two names, or the two would share a consumer group.
	theirScript := r.script()
	theirs := r.play(workertest.API{URL: url}, theirScript)
	theirName := r.name
	r.name = testbed.Unique("sink")
	for i, ours := range r.play(r.worker.API, r.script()) {
		for _, field := range slices.Sorted(maps.Keys(theirs[i])) {
			if !ours[strings.ReplaceAll(field, theirName, r.name)] {
				t.Errorf("%s: only in Kafka Connect's reply, %s", theirScript[i].request, field)
			}
		}
	}
}

func TestConnectClientLibrary(t *testing.T) {
	library := os.Getenv("MILLRACE_TEST_CONNECT_CLIENT")
	if library == "" {
		testbed.Skip(t, "MILLRACE_TEST_CONNECT_CLIENT names no folder into which pip has installed kafka-connect-py")
	}
	entry, token := newLogin(t, "ops", "--role", "admin")
	r := newRig(t, "--auth-file", write(t, t.TempDir(), "logins.yaml", entry))
	config := payload(t, r.config("connector.class", "ClickHouseSink", "name", r.name))
	python := exec.CommandContext(t.Context(), "python3", "testdata/connect_client.py", r.worker.URL, "ops:"+token,
		string(config))
	python.Env = append(os.Environ(), "PYTHONPATH="+library, "NO_PROXY=*")
	if output, err := python.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
