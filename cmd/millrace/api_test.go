package main

import (
	"net/url"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestWrongConfigGetsOneReplyWithEveryProblem(t *testing.T) {
	r := newRig(t)
	r.db.Exec("CREATE TABLE plain (id UInt32) ENGINE MergeTree ORDER BY id")
	config := r.config("topics", "absent", "clickhouse.table", "plain", "batch.max.rows", "many",
		"erors.tolerance", "all", "offsets.gap", "jump")
	mustSay(t, request(t, r.worker.API, 400, "PUT", "/connectors/c/config", config),
		"5 error(s)", "topic absent does not exist", "ALTER TABLE", `batch.max.rows: \"many\"`,
		"did you mean errors.tolerance?", "stop, continue")
	mustSay(t, request(t, r.worker.API, 200, "GET", "/connectors", nil), "[]")

	for body, words := range map[string]string{
		"":                            "no body",
		"{\n\"name\": }":              "line 2",
		"[]":                          "JSON array",
		`{"name": "c"}`:               `no \"config\"`,
		"null":                        `no \"config\"`,
		`{"config": {"topics": "a"}}`: "name: is required",
		`{"name": "c", "config": {"a": {"b": 1}}}`: "flat object",
	} {
		mustSay(t, request(t, r.worker.API, 400, "POST", "/connectors", body), words)
	}
	request(t, r.worker.API, 413, "POST", "/connectors", strings.Repeat(" ", 1<<20+1))
}

func TestForeignHostAndOriginAreRefused(t *testing.T) {
	r := newRig(t, "--allowed-hosts", "a.test, millrace.test")
	for _, c := range []struct {
		header, value string
		code          int
	}{
		{"Host", "other.test", 403},
		{"Host", "localhost.other.test:8083", 403},
		{"Host", "localhost:8083", 200},
		{"Host", "Millrace.test", 200},
		{"Origin", "http://other.test", 403},
		{"Origin", "null", 403},
		{"Origin", "http://127.0.0.1:1", 403},
		{"Origin", r.worker.URL, 200},
	} {
		request(t, withHeader(r.worker.API, c.header, c.value), c.code, "GET", "/connectors", nil)
	}
	request(t, withHeader(r.worker.API, "Origin", "http://other.test"), 403, "PUT", "/connectors/c/config", r.config())
	request(t, r.worker.API, 404, "GET", "/connectors/c", nil)
}

func TestOddNames(t *testing.T) {
	r := newRig(t)
	names := []string{
		"two words", "a?b#c&d=e", "100%2F+", `'"; DROP--\`, "Ünï日本", "<b>", "-x", "007", strings.Repeat("é", 100),
	}
	r.fill(0, 1)
	for _, name := range names {
		testbed.Must(t, r.worker.Create(t.Context(), name, r.config("overlap", "allow")))
	}
	r.awaitRows(len(names))
	dir := t.TempDir()
	r.cli(0, "export", "-o", dir)
	if got := strings.Count(r.cli(0, "apply", "-f", dir).out, unchanged); got != len(names) {
		t.Errorf("%d connectors came back unchanged from their files, want %d", got, len(names))
	}
	r.cli(exitRefused, "delete", "")
	cli(t, 0, append([]string{"delete", "--url", r.worker.URL, "--"}, names...)...)
	mustSay(t, request(t, r.worker.API, 200, "GET", "/connectors", nil), "[]")

	invalid := []string{"a/b", "..", "a\nb", "a\x00", "${env:MILLRACE_SECRET_X}", strings.Repeat("x", 201), " "}
	for _, name := range invalid {
		body := map[string]any{"name": name, "config": r.config()}
		mustSay(t, request(t, r.worker.API, 400, "POST", "/connectors", body), "name: ")
	}
	for _, name := range []string{" a", "a\xff"} {
		mustSay(t, request(t, r.worker.API, 400, "PUT", "/connectors/"+url.PathEscape(name)+"/config", r.config()), "name: ")
	}
}

func TestWorkerRefusesWrongFlags(t *testing.T) {
	dir := t.TempDir()
	for words, flags := range map[string][]string{
		"open to other machines":        {"--listen", "0.0.0.0:0"},
		"add --auth-file":               {"--listen", ":0"},
		"either --auth-file or":         {"--no-auth", "--auth-file", "x"},
		"not a YAML list of logins":     {"--auth-file", write(t, dir, "empty", "")},
		"--tls-key together":            {"--tls-cert", "x"},
		"--tls-cert: open":              {"--tls-cert", dir + "/absent", "--tls-key", "x"},
		"would not use TLS":             {"--etcd", "http://127.0.0.1:1", "--etcd-ca", "x"},
		"holds a login":                 {"--etcd", "http://u:p@127.0.0.1:1"},
		"at least 128MiB":               {"--memory", "64MiB"},
		"did you mean clickhouse.user?": {"--defaults", write(t, dir, "defaults.json", `{"clickhouse.usr": "x"}`)},
	} {
		cli(t, exitRefused, append([]string{"worker", "--data-dir", dir + "/data"}, flags...)...).says(words)
	}
	if listen := newWorkerCommand().Flag("listen").DefValue; listen != "127.0.0.1:8083" {
		t.Errorf("by default a worker listens on %s", listen)
	}
}
