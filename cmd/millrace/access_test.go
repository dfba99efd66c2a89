package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

func bearer(api workertest.API, token string) workertest.API {
	return withHeader(api, "Authorization", "Bearer "+token)
}

func basic(api workertest.API, login string) workertest.API {
	return withHeader(api, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
}

type documentedRoute struct{ method, path, role string }

// documentedRoutes returns the routes of the OpenAPI document, with name for each parameter.
func documentedRoutes(t *testing.T, api workertest.API, name string) (routes []documentedRoute) {
	var document struct {
		Paths map[string]map[string]any
	}
	testbed.Must(t, yaml.Unmarshal([]byte(request(t, api, 200, "GET", "/openapi.yaml", nil)), &document))
	for path, item := range document.Paths {
		for method, operation := range item {
			if fields, ok := operation.(map[string]any); ok {
				routes = append(routes, documentedRoute{
					method: strings.ToUpper(method),
					path:   regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, name),
					role:   fmt.Sprint(fields["x-role"]),
				})
			}
		}
	}
	if len(routes) < 40 {
		t.Fatalf("the document has only %d routes", len(routes))
	}
	return routes
}

func TestEveryRouteNeedsItsRole(t *testing.T) {
	dir := t.TempDir()
	var file string
	tokens := map[string]string{}
	for _, role := range []string{"admin", "read", "ingest", "query"} {
		entry, token := newLogin(t, role, "--role", role)
		file += entry
		tokens[role] = token
	}
	r := newRig(t, "--auth-file", write(t, dir, "logins.yaml", file))
	for _, route := range documentedRoutes(t, r.worker.API, "absent") {
		for _, role := range []string{"", "admin", "read", "ingest", "query"} {
			status, _, err := bearer(r.worker.API, tokens[role]).Raw(t.Context(), route.method, route.path, nil)
			testbed.Must(t, err)
			allowed := route.role == "open" || role == route.role || role == "admin"
			if (status == 401) != (!allowed && role == "") || (status == 403) != (!allowed && role != "") {
				t.Errorf("%v gives %d to the role %q", route, status, role)
			}
		}
	}
	for _, path := range []string{"/internal/report", "/internal/order", "/internal/level"} {
		request(t, bearer(r.worker.API, tokens["admin"]), 403, "POST", path, "{}")
	}
	reader := basic(r.worker.API, "read:"+tokens["read"])
	request(t, withHeader(reader, "Host", "millrace.test"), 200, "GET", "/cluster", nil)
	request(t, basic(r.worker.API, "admin:"+tokens["read"]), 401, "GET", "/cluster", nil)
	r.cli(exitRefused, "list").says("MILLRACE_TOKEN")
	r.cli(exitRefused, "pause", "c", "--token", tokens["ingest"]).says("needs the read role")

	write(t, dir, "logins.yaml", "- name: [")
	testbed.Eventually(t, "a broken file leaves the logins in force", func() bool {
		r.cli(0, "list", "--token", tokens["read"])
		return strings.Contains(r.worker.Log(), "cannot be used")
	})
	_, p := try(t, "correct: horse battery\n", "new-login", "ann", "--role", "read", "--password-stdin")
	write(t, dir, "logins.yaml", p.out)
	testbed.Eventually(t, "a new file takes the old one's place", func() bool {
		code, _ := try(t, "", "list", "--url", r.worker.URL, "--token", "ann:correct: horse battery")
		return code == 0
	})
	request(t, bearer(r.worker.API, tokens["admin"]), 401, "GET", "/cluster", nil)
}

// readAll returns the replies of all routes that read and need no more than a role.
func readAll(t *testing.T, api workertest.API, name string) (all string) {
	routes := append(documentedRoutes(t, api, name),
		documentedRoute{"GET", "/connectors?expand=status&expand=info", "read"},
		documentedRoute{"GET", "/connectors/" + name + "/tasks/0/status", "read"})
	for _, route := range routes {
		if route.method == "GET" && !strings.Contains(route.path, "pprof") {
			_, reply, err := api.Raw(t.Context(), "GET", route.path, nil)
			testbed.Must(t, err)
			all += route.path + " " + string(reply) + "\n"
		}
	}
	return all
}

func mustNotSay(t *testing.T, text, marker string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.Contains(line, marker) {
			t.Errorf("%s shows in: %s", marker, line)
		}
	}
}

func TestOnlyAdminsSeeMessages(t *testing.T) {
	adminEntry, adminToken := newLogin(t, "ops", "--role", "admin")
	readEntry, readToken := newLogin(t, "oncall", "--role", "read")
	r := newRig(t, "--auth-file", write(t, t.TempDir(), "logins.yaml", adminEntry+readEntry), "--log-level", "debug")
	reader := bearer(r.worker.API, readToken)
	r.worker.API = bearer(r.worker.API, adminToken)
	r.db.Exec("CREATE MATERIALIZED VIEW v ENGINE MergeTree ORDER BY n " + chtest.Window +
		" AS SELECT toUInt8(s) AS n FROM t")
	r.create()
	r.kafka.Send(t, r.topic, 0, `{"id": "PRIVATE-1"}`)
	r.kafka.Send(t, r.topic, 1, `{"id": 1, "s": "PRIVATE-2"}`)
	testbed.Eventually(t, "an admin sees the bad record and the view's error", func() bool {
		errors := request(t, r.worker.API, 200, "GET", "/connectors/"+r.name+"/partitions", nil)
		return strings.Contains(errors, "PRIVATE-1") && strings.Contains(errors, "PRIVATE-2")
	})
	seen := readAll(t, reader, r.name)
	mustSay(t, seen, `offset 0: column \"id\"`, "Code: 6.")
	mustSay(t, r.worker.Log(), "offset 0: column")
	mustNotSay(t, seen+r.worker.Log(), "PRIVATE")
}

func TestSecretsShowNowhere(t *testing.T) {
	const marker = "MARKER"
	t.Setenv("MILLRACE_SECRET_TEST", marker+"-variable")
	dir := t.TempDir()
	write(t, dir, "file", marker+"-file\n")
	write(t, dir, "keyed", "a=b\npassword="+marker+"-keyed\n")
	// A server whose refusals repeat the request, as some proxies' do.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "message": %[1]q, "error_description": %[1]q}`,
			fmt.Sprint(user, password, r.Header, string(body)))
	}))
	defer echo.Close()
	guarded := kafkatest.NewFake(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "right"))
	user := "<u><password>" + marker + "-right</password><networks><ip>127.0.0.1</ip></networks></u>"
	server := chtest.New(t, chtest.Options{Users: user})
	defaults := write(t, dir, "defaults.yaml", "schema.registry.password: "+marker+"-default")
	r := newRigOn(t, kafkatest.Shared(t), "--secrets-dir", dir, "--log-level", "trace", "--defaults", defaults)

	var seen string
	refused := func(pairs ...string) {
		t.Helper()
		config := r.config(append(pairs, "connector.class", "ClickHouseSink", "name", "c")...)
		seen += request(t, r.worker.API, 400, "PUT", "/connectors/c/config", config) + "\n"
		seen += request(t, r.worker.API, 200, "PUT", "/connector-plugins/ClickHouseSink/config/validate", config) + "\n"
		seen += request(t, r.worker.API, 200, "POST", "/connectors/c/config/check", config) + "\n"
		_, reply, err := r.worker.Raw(t.Context(), "POST", "/preview", payload(t, map[string]any{"config": config}))
		testbed.Must(t, err)
		seen += string(reply) + "\n"
	}
	secrets := []string{marker + "-literal", "${env:MILLRACE_SECRET_TEST}", "${file:file}", "${file:keyed:password}"}
	for _, secret := range secrets {
		refused("clickhouse.url", server.URL, "clickhouse.user", "u", "clickhouse.password", secret)
		refused("clickhouse.url", strings.Replace(echo.URL, "//", "//u:"+secret+"@", 1))
		refused("clickhouse.url", echo.URL+"?password="+secret)
		refused("clickhouse.pasword", secret)
	}
	refused("batch.max.rows", "${file:file}")
	refused("kafka.brokers", guarded.Brokers(), "kafka.sasl.mechanism", "PLAIN", "kafka.sasl.user", "u",
		"kafka.sasl.password", marker)
	refused("kafka.brokers", guarded.Brokers(), "kafka.sasl.mechanism", "OAUTHBEARER", "kafka.sasl.oauth.url", echo.URL,
		"kafka.sasl.oauth.client.id", "u", "kafka.sasl.oauth.client.secret", marker)
	for _, key := range connectors.Keys() {
		if key.Type == connectors.Password {
			refused(key.Name, marker, "tasks.max", "0")
		}
	}

	// A stored connector, whose login to the registry fails as it runs.
	db := server.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt32) ENGINE MergeTree ORDER BY id " + chtest.Window)
	r.create("clickhouse.url", server.URL, "clickhouse.database", db.Name,
		"clickhouse.user", "u", "clickhouse.password", marker+"-right",
		"format", "avro", "schema.registry.url", echo.URL, "schema.registry.user", "u")
	r.kafka.Send(t, r.topic, 0, "\x00\x00\x00\x00\x01\x02")
	testbed.Eventually(t, "the registry refuses", func() bool {
		status := request(t, r.worker.API, 200, "GET", "/connectors/"+r.name+"/status", nil)
		return strings.Contains(status, "schema.registry.user")
	})
	exported := r.cli(0, "export").says("clickhouse.password: '[hidden]'", "secrets of connector "+r.name)
	r.cli(0, "apply", "-f", write(t, dir, "same.yaml", exported.out)).says(unchanged)
	withPassword := func(password string) string { return strings.Replace(exported.out, "'[hidden]'", password, 1) }
	r.cli(0, "apply", "-f", write(t, dir, "literal.yaml", withPassword(marker+"-right"))).says(unchanged)
	changed := r.cli(exitFinding, "apply", "-f", write(t, dir, "other.yaml", withPassword(marker+"-other")))
	changed.says(`~ clickhouse.password: "[hidden]" -> "[hidden]"`)
	path := "/connectors/" + r.name + "/config"
	seen += request(t, r.worker.API, 200, "PATCH", path, `{"tasks.max": 3}`)
	mustSay(t, request(t, r.worker.API, 400, "PATCH", path, map[string]string{"clickhouse.url": echo.URL}),
		"not kept when clickhouse.url changes")
	mustNotSay(t, seen+exported.out+changed.out+readAll(t, r.worker.API, r.name)+r.worker.Log(), marker)
}
