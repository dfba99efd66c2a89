package chtest

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

const createEvents = "CREATE TABLE events (id UInt64) ENGINE MergeTree ORDER BY id " + Window

func TestRestartKeepsDataAndConfig(t *testing.T) {
	s := New(t, Options{
		Config: `<remote_servers><one><shard>` +
			`<replica><host>127.0.0.1</host><port>{tcp_port}</port></replica></shard></one></remote_servers>`,
		Users: `<reader><password>pw</password><profile>default</profile><grants><query>GRANT SELECT ON ` +
			`*.*</query></grants></reader>`,
	})
	db := s.NewDB(t)
	db.Exec(createEvents, "INSERT INTO events VALUES (1)")
	s.Kill()
	if _, err := db.Query(t.Context(), "SELECT 1"); err == nil {
		t.Fatal("a killed server answered")
	}
	testbed.Must(t, s.Restart(t.Context()))
	db.Exec("INSERT INTO events VALUES (2)")
	_ = s.Stop() // chDB dies of the signal, and a binary exits with 0
	testbed.Must(t, s.Restart(t.Context()))
	if n := db.Int("SELECT sum(id) FROM cluster(one, " + db.Name + ".events)"); n != 3 {
		t.Errorf("the ids add up to %d, want 3", n)
	}
	reader := Client{URL: strings.Replace(s.URL, "//", "//reader:pw@", 1), Database: db.Name}
	_, err := reader.Query(t.Context(), "DROP TABLE events")
	if err == nil || !strings.Contains(err.Error(), "ACCESS_DENIED") {
		t.Errorf("a reader's DROP gave %v", err)
	}
}

func TestReplicasShareTokens(t *testing.T) {
	replicas := NewReplicas(t)
	replicas.Exec("CREATE TABLE events (id UInt64) ENGINE " + Replicated + " ORDER BY id")
	replicas.Exec("INSERT INTO events SETTINGS insert_deduplication_token = 'a' VALUES (1)")
	if n := replicas.Total("SELECT count() FROM events"); n != 1 {
		t.Errorf("got %d rows, want 1", n)
	}
}

func TestAKilledReplicaFetchesWhatItMissed(t *testing.T) {
	servers, replicas := NewRestartableReplicas(t, Options{})
	replicas.Exec("CREATE TABLE events (id UInt64) ENGINE " + Replicated + " ORDER BY id")
	servers[0].Kill()
	replicas[1].Exec("INSERT INTO events VALUES (1)")
	testbed.Must(t, servers[0].Restart(t.Context()))
	testbed.Eventually(t, "the row is fetched", func() bool { return replicas[0].Int("SELECT count() FROM events") == 1 })
	if !replicas.CanFetch() {
		t.Error("CanFetch is false")
	}
}

func TestTheVariablePicksTheRelease(t *testing.T) {
	db := NewDB(t)
	if version, want := db.Text("SELECT version()"), os.Getenv(releaseVariable); !strings.HasPrefix(version, want) {
		t.Errorf("got %s, want %s", version, want)
	}
	if !db.AtLeast(t, "24.8") || !db.AtLeast(t, "9.12") || db.AtLeast(t, "100.1") {
		t.Error("releases are not compared as numbers")
	}
	t.Setenv(releaseVariable, "25.3")
	if _, err := Start(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "use 24.8, 25.8 or 26.7") {
		t.Errorf("got %v", err)
	}
}

func TestProxyFaults(t *testing.T) {
	db := NewDB(t)
	db.Exec(createEvents)
	proxy := NewProxy(t, db.URL)
	insert := func(id string) int {
		params := url.Values{
			"database": {db.Name}, "query": {"INSERT INTO events FORMAT CSV"},
			"insert_deduplication_token": {"same"}, "async_insert": {"0"},
		}
		response, err := testbed.HTTP.Post(proxy.URL+"?"+params.Encode(), "text/csv", strings.NewReader(id))
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	expect := func(what string, status, wantStatus, wantRows int) {
		t.Helper()
		if rows := db.Int("SELECT count() FROM events"); status != wantStatus || rows != wantRows {
			t.Fatalf("%s: status %d and %d rows, want %d and %d", what, status, rows, wantStatus, wantRows)
		}
	}
	proxy.Inject(1, Swallow)
	expect("swallowed", insert("1"), 0, 0)
	proxy.Inject(1, Refuse(http.StatusInternalServerError, 252, "Too many parts"))
	expect("refused", insert("1"), 500, 0)
	proxy.Inject(1, CutReply)
	expect("reply cut", insert("1"), 0, 1)
	expect("resent", insert("2"), 200, 1)
	proxy.Strip("insert_deduplication_token")
	expect("without the token", insert("3"), 200, 2)

	first, second, statuses := NewGate(t), NewGate(t), make(chan int)
	proxy.Inject(Always, first.Hold)
	go func() { statuses <- insert("4") }()
	testbed.Eventually(t, "the insert is held", func() bool { return first.Held() == 1 })
	expect("held", 0, 0, 2)
	first.Open()
	expect("let go", <-statuses, 200, 3)
	proxy.Inject(Always, second.HoldReply)
	go func() { statuses <- insert("5") }()
	testbed.Eventually(t, "the reply is held", func() bool { return second.Held() == 1 })
	expect("reply held", 0, 0, 4)
	second.Open()
	expect("reply let go", <-statuses, 200, 4)
}

func TestFetchWithoutNpm(t *testing.T) {
	t.Setenv("PATH", "")
	err := fetchEngine(t.Context(), filepath.Join(t.TempDir(), "engine"), t.Output())
	if err == nil || !strings.Contains(err.Error(), "put a clickhouse binary on PATH") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherBuildIsRefused(t *testing.T) {
	archive, err := os.Create(filepath.Join(t.TempDir(), "engine.tgz"))
	testbed.Must(t, err)
	deflated := gzip.NewWriter(archive)
	files := tar.NewWriter(deflated)
	testbed.Must(t, errors.Join(files.WriteHeader(&tar.Header{Name: "package/libchdb.so"}), files.Close(),
		deflated.Close(), archive.Close()))
	err = unpack(archive.Name(), archive.Name()+".so")
	if err == nil || !strings.Contains(err.Error(), "not the pinned") {
		t.Errorf("got %v", err)
	}
}
