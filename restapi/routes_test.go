package restapi

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/restapi/client"
	"millrace/restapi/connections"
	"millrace/worker"
	"millrace/worker/api"
)

// testWorker is a worker in this process, with its API on a loopback port.
type testWorker struct {
	*worker.Worker
	t   *testing.T
	url string
}

func startWorker(t *testing.T, etcd *clientv3.Client, id string) testWorker {
	listener := httptest.NewUnstartedServer(nil)
	log := hclog.New(&hclog.LoggerOptions{Output: io.Discard})
	peers := client.NewPeers(nil)
	w := worker.New(coordinator.New(etcd, "test", log), worker.Options{
		ID: id, Address: listener.Listener.Addr().String(), LeaseTTL: time.Minute, Budget: 64 << 20, Peers: peers, Log: log,
	})
	limiter := connections.NewLimiter(16 << 20)
	listener.Listener = limiter.Listen(listener.Listener)
	listener.Config = limiter.Server(New(Options{Worker: w, Peers: peers, Version: "v1", Log: log}))
	listener.Start()
	t.Cleanup(listener.Close)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(t.Context()) }()
	t.Cleanup(func() { testbed.Must(t, <-ended) })
	testbed.EventuallyNil(t, "the worker joins", w.Ready)
	return testWorker{Worker: w, t: t, url: listener.URL}
}

// send makes a request such as "GET /cluster".
func (w testWorker) send(request, body string) (code int, reply string) {
	w.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(w.t.Context(), method, w.url+path, strings.NewReader(body))
	testbed.Must(w.t, err)
	response, err := testbed.HTTP.Do(r)
	testbed.Must(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(w.t, err)
	return response.StatusCode, string(text)
}

func (w testWorker) expect(request, body string, wantCode int, wantText string) {
	w.t.Helper()
	if code, reply := w.send(request, body); code != wantCode || !strings.Contains(reply, wantText) {
		w.t.Errorf("%s gives %d %.500s, want %d with %s", request, code, reply, wantCode, wantText)
	}
}

func (w testWorker) await(request, wantText string) {
	w.t.Helper()
	testbed.Eventually(w.t, request+" says "+wantText, func() bool {
		_, reply := w.send(request, "")
		return strings.Contains(reply, wantText)
	})
}

func TestRoutesOfAConnector(t *testing.T) {
	w := startWorker(t, etcdtest.New(t), "a")
	kafka, db := kafkatest.Shared(t), chtest.NewDB(t)
	topic := kafka.Topic(t, 1)
	kafka.Send(t, topic, 0, `{"id": 7}`)
	db.Exec("CREATE TABLE t (id UInt32) ENGINE MergeTree ORDER BY id " + chtest.Window)
	encoded, err := json.Marshal(map[string]any{
		"topics": []string{topic}, "kafka.brokers": kafka.Brokers(), "batch.max.ms": 20,
		"clickhouse.url": db.URL, "clickhouse.database": db.Name, "clickhouse.table": "t",
	})
	testbed.Must(t, err)
	config, name := string(encoded), testbed.Unique("sink")
	path := "/connectors/" + name

	w.expect("POST /preview", `{"config": `+config+`}`, 200, `"id":7`)
	w.expect("POST "+path+"/config/check", config, 200, `"exists":false`)
	w.expect("PUT "+path+"/config", config, 201, `"batch.max.ms":"20"`)
	w.expect("POST /connectors", `{"name": "`+name+`", "config": `+config+`}`, 409, "already exists")
	w.await("GET "+path+"/offsets", `"kafka_partition":0},"offset":{"kafka_offset":1}`)
	w.expect("GET "+path+"/status", "", 200, `{"id":0,"state":"RUNNING","worker_id":"a","version":"v1"}`)
	w.expect("GET "+path+"/tasks", "", 200, `"task.class":"ClickHouseSinkTask"`)
	w.expect("GET "+path+"/tasks/9/status", "", 404, "No status found")
	w.expect("GET "+path+"/topics/", "", 200, `{"topics":["`+topic+`"]}`)
	w.expect("GET "+path+"/batches", "", 200, "[]")
	w.expect("GET "+path+"/log", "", 200, `"message":"created"`)
	w.await("GET "+path+"/partitions", `"offset":1,"end":1,"lag":0`)
	w.await("GET /metrics", `millrace_rows_total{connector="`+name+`"} 1`)
	w.expect("GET /overview", "", 200, `"admin":true,"leader":"a"`)
	w.expect("POST "+path+"/restart?includeTasks", "", 202, `"id":0,"state":"RESTARTING"`)
	w.expect("PATCH "+path+"/config", `{"topics": null}`, 400, "topics")

	w.expect("DELETE "+path+"/offsets", "", 400, "STOPPED")
	w.expect("PUT "+path+"/stop", "", 204, "")
	w.await("GET "+path+"/status", `"state":"STOPPED"`)
	w.expect("PUT "+path+"/stop?seal=true", "", 204, "")
	w.expect("DELETE "+path+"/offsets", "", 200, "reset successfully")
	w.expect("DELETE "+path, "", 204, "")
	w.expect("GET /connectors", "", 200, "[]")
}

func TestRoutesRefuseWrongRequests(t *testing.T) {
	w := startWorker(t, etcdtest.New(t), "a")
	w.expect("GET /nothing", "", 404, `{"error_code":404,"message":"HTTP 404 Not Found"}`)
	w.expect("DELETE /connectors", "", 405, "Method Not Allowed")
	w.expect("GET /connectors/c/status", "", 404, "Connector c not found")
	w.expect("POST /connectors", "{\n,", 400, "at line 2")
	w.expect("POST /connectors", `{"config": {}, "initial_state": "asleep"}`, 400, "initial_state")
	w.expect("PUT /connectors/c/config", `{"a": {"b": 1}}`, 400, "flat object")
	w.expect("PATCH /connectors/c/offsets", `{"offsets": [{"partition": {"kafka_partition": 0}}]}`, 400, "must be")
	w.expect("GET /connectors/c/dead-letters?limit=0", "", 400, "from 1 to 1000")
	w.expect("POST /cluster/rebalance?dryrun", "", 400, "did you mean dry_run?")
	w.expect("PUT /v0/pipes/p", `{"usr": "u"}`, 400, "did you mean user?")
	w.expect("PUT /admin/loggers/root", `{"level": "loud"}`, 404, "invalid log level")
	w.expect("POST /internal/report", "{}", 403, "workers of one cluster")
	w.expect("PUT /connector-plugins/ClickHouseSink/config/validate", `{"connector.class": "ClickHouseSink", "x": "1"}`,
		200, `"Other"]`)
}

func TestOneWorkerAnswersForAnother(t *testing.T) {
	etcd := etcdtest.New(t)
	a := startWorker(t, etcd, "a")
	a.await("GET /cluster", `"leader":"a"`)
	b := startWorker(t, etcd, "b")
	b.expect("PUT /cluster/workers/a/drain", "", 202, "")
	b.await("GET /cluster", `"draining":true,"partitions":0,"unreachable":false`)
	b.expect("POST /cluster/rebalance?dry_run", "", 200, `{"dry_run":true,"moves":[]}`)
	b.expect("PUT /admin/loggers/root?scope=cluster", `{"level": "FATAL"}`, 204, "")
	a.expect("GET /admin/loggers/root", "", 200, `"level":"ERROR"`)

	state, _ := b.Cluster().State()
	misaddressed := api.PeerOf(state, "a")
	misaddressed.ID = "c"
	_, err := client.NewPeers(nil).Report(t.Context(), misaddressed, api.Query{})
	if !client.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("a call that is meant for another worker gives %v", err)
	}
}
