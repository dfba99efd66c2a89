package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
	"millrace/restapi/access"
)

func (r *rig) putPipe(name, sql, more string, want int, words ...string) string {
	r.t.Helper()
	return r.expect(http.MethodPut, "/v0/pipes/"+name,
		fmt.Sprintf(`{"connector": %q, "sql": %q%s}`, r.name, sql, more), want, words...)
}

func (r *rig) pipe(call string, want int, words ...string) string {
	r.t.Helper()
	return r.expect(http.MethodGet, "/v0/pipes/"+call, "", want, words...)
}

// mustCommand runs a client command against the worker, and returns its standard output.
func (r *rig) mustCommand(stdin string, args ...string) string {
	r.t.Helper()
	var notes strings.Builder
	command := exec.CommandContext(r.t.Context(), r.worker.Path, append(args, "--url", r.worker.URL)...)
	command.Stdin, command.Stderr, command.Env = strings.NewReader(stdin), &notes, append(os.Environ(), r.worker.Env...)
	out, err := command.Output()
	if err != nil {
		r.t.Fatalf("%v: %v\n%s%s", args, err, out, notes.String())
	}
	return string(out)
}

func TestPipesAnswerOnEveryWorker(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.NewCluster(t, 1)
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), "(id UInt32) "+mergeTree, "--etcd", etcd.URLs())
	other := *r
	other.worker = workertest.New(t, "--etcd", etcd.URLs(), "--kafka", r.kafka.Brokers())
	const sql = "SELECT id, {tag:String} AS tag FROM t WHERE id >= {from:UInt8} ORDER BY id; -- newest last"
	r.putPipe("p", sql, "", 400, "does not exist")
	r.store()
	other.events("&wait=true", "{\"id\": 1}\n{\"id\": 2}", 202)

	r.putPipe("p", sql, `, "defaults": {"from": 2}`, 201)
	other.pipe("p.ndjson?tag="+url.QueryEscape("a\\n'&\t"), 200, `{"id":2,"tag":"a\\n'&\t"}`)
	other.pipe("p.csv?tag=&from=1", 200, "\"id\",\"tag\"\n1,\"\"\n2,\"\"\n")
	other.pipe("p.json?tag=x", 200, `"data"`, `"rows": 1`)
	for call, words := range map[string]string{
		"p.json": `\"tag\" is missing`, "p.json?tag=x&from=256": `\"from\" must be`,
		"p.json?tag=x&form=1":     `\"form\" is unknown; this pipe has: `,
		"p.json?tag=x&readonly=0": "unknown", "p.json?tag=x&tag=y": "twice",
		"p.json?tag=x&from=1;2": "percent-encode", "p": ".ndjson",
	} {
		r.pipe(call, 400, words)
	}
	for sql, words := range map[string]string{
		"SELECT nothing FROM t WHERE id = {id:UInt8}": "UNKNOWN_IDENTIFIER", "SELECT 1 FORMAT XML": "without FORMAT",
		"WITH 1 AS x INSERT INTO t SELECT x": "one SELECT", "SELECT * FROM {t:Identifier}": "Identifier",
	} {
		r.putPipe("bad", sql, "", 400, words)
	}
	r.putPipe("bad", sql, `, "defaults": {"from": -1}`, 400, "defaults: ", "from")
	r.putPipe("bad", sql, `, "usr": "reader"`, 400, "did you mean user")
	r.putPipe("bad.json", sql, "", 400, "name: ")
	r.pipe("bad.json", 404)

	r.putPipe("big",
		"SELECT repeat('x', {size:UInt32}) AS x, timeZoneOf(now({zone:String})) FROM numbers({n:UInt32})", "", 201)
	r.pipe("big.csv?zone=UTC&size=1&n=100000", 200)
	r.pipe("big.csv?zone=UTC&size=1&n=100001", 413)
	r.pipe("big.csv?zone=UTC&size=1000000&n=17", 413)
	r.expect(http.MethodDelete, "/v0/pipes/big", "", 204)
	r.expect(http.MethodDelete, "/v0/pipes/big", "", 404)
	r.pipe("big.csv", 404)

	etcd.Members[0].Kill()
	other.pipe("p.json?tag=x", 200)
	other.events("", "{\"id\": 3}", 202)
}

func TestAPipesLoginIsItsOwnAndASecret(t *testing.T) {
	t.Parallel()
	const password, rotated = "first-secret", "second-secret"
	server := chtest.New(t,
		chtest.Options{Users: "<reader><password>" + password + "</password><profile>default</profile></reader>"})
	secrets := t.TempDir()
	write := func(secret string) {
		testbed.Must(t, os.WriteFile(filepath.Join(secrets, "reader"), []byte(secret), 0o600))
	}
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "(id UInt32) "+mergeTree, "--secrets-dir", secrets)
	r.store()
	const sql = "SELECT currentUser(), {ids:Array(UInt8)}, {code:String}"
	const hidden = `, "user": "reader", "password": "[hidden]"`
	r.putPipe("p", sql, `, "user": "reader"`, 400, "ClickHouse refuses")
	r.putPipe("p", sql, `, "password": "x"`, 400, "give the user")
	r.putPipe("p", sql, `, "user": ""`, 400, "user: ")
	r.putPipe("p", sql, hidden, 400, "no stored secret")

	file := fmt.Sprintf("{kind: pipe, name: p, connector: %s, sql: %q, user: reader, password: %s, defaults: {ids: [1, "+
		"2], code: 007}}", r.name, sql, password)
	shown := r.mustCommand(file, "apply", "-f", "-")
	r.pipe("p.csv", 200, `"reader","[1,2]","007"`)
	for _, flag := range []string{"--json=false", "--json"} {
		exported := r.mustCommand("", "export", flag)
		if shown += exported; !strings.Contains(r.mustCommand(exported, "apply", "-f", "-"), "pipe p: unchanged") {
			t.Errorf("this changes the pipe:\n%s", exported)
		}
	}
	shown += r.putPipe("p", sql, hidden, 200, "[hidden]") + r.expect(http.MethodGet, "/v0/pipes", "", 200, "[hidden]")
	r.pipe("p.csv?ids=[]&code=", 200, `"reader"`)

	r.store("clickhouse.url", server.URL)
	shown += r.pipe("p.csv?ids=[]&code=", 409, "store the pipe again") + r.putPipe("p", sql, hidden, 400, "not kept")

	write(password)
	r.putPipe("p", sql, `, "user": "reader", "password": "${file:reader}"`, 200, "${file:reader}")
	r.pipe("p.csv?ids=[]&code=", 200, `"reader"`)
	write(rotated)
	shown += r.pipe("p.csv?ids=[]&code=", 503, "AUTHENTICATION_FAILED") + r.worker.Log()
	if strings.Contains(shown, "-secret") {
		t.Errorf("a password shows in:\n%s", shown)
	}
}

func TestRolesReachOnlyWhatTheyName(t *testing.T) {
	t.Parallel()
	var file []byte
	tokens := map[string]string{}
	for _, login := range []access.Login{
		{Name: "ops", Roles: []access.Role{access.Admin}},
		{
			Name: "site", Roles: []access.Role{access.Ingest, access.Query}, Connectors: []string{"other"},
			Pipes: []string{"open"},
		},
	} {
		tokens[login.Name], login.Hash = access.NewToken()
		entry, err := login.Entry()
		testbed.Must(t, err)
		file = append(file, entry...)
	}
	path := filepath.Join(t.TempDir(), "logins.yaml")
	testbed.Must(t, os.WriteFile(path, file, 0o600))
	open := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), "(id UInt32) "+mergeTree, "--auth-file", path)
	ops := open.withHeader("Authorization", "Bearer "+tokens["ops"])
	site := open.withHeader("Authorization", "Bearer "+tokens["site"])
	ops.store()
	ops.putPipe("open", "SELECT throwIf({fail:Bool}, 'private words')", "", 201)
	ops.putPipe("closed", "SELECT 1", "", 201)

	open.pipe("open.json?fail=0", 401)
	site.pipe("open.json?fail=0", 200)
	site.pipe("closed.json", 403)
	site.putPipe("open", "SELECT 1", "", 403)
	site.expect(http.MethodGet, "/v0/pipes", "", 403)
	site.events("&name=other", "{}", 403)
	ops.pipe("open.json?fail=1", 503, "private words")
	if reply := site.pipe("open.json?fail=1", 503, "FUNCTION_THROW_IF"); strings.Contains(reply, "private") {
		t.Error(reply)
	}
}

func TestQueriesAreFewAndNeverCutShort(t *testing.T) {
	r := newRig(t, "(id UInt32) "+mergeTree)
	arrived, release := make(chan struct{}, 8), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Query().Get("default_format") != "CSVWithNames" {
			r.proxy.ServeHTTP(w, request)
			return
		}
		whole := httptest.NewRecorder()
		r.proxy.ServeHTTP(whole, request)
		w.Header().Set("X-ClickHouse-Query-Id", whole.Header().Get("X-ClickHouse-Query-Id"))
		_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		arrived <- struct{}{}
		<-release
		panic(http.ErrAbortHandler)
	}))
	var calls sync.WaitGroup
	defer front.Close()
	defer calls.Wait()
	defer close(release)
	r.store("clickhouse.url", front.URL)
	r.putPipe("p", "SELECT number FROM numbers(100)", "", 201)
	for range cap(arrived) {
		calls.Go(func() {
			if status, reply, err := r.worker.Raw(t.Context(), http.MethodGet, "/v0/pipes/p.csv", nil); status != 503 {
				t.Errorf("half a result gives %d %s, %v", status, reply, err)
			}
		})
	}
	testbed.Eventually(t, "eight queries run", func() bool { return len(arrived) == cap(arrived) })
	r.pipe("p.json", 429)
}
