package clickhouse

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/internal/testbed/chtest"
)

// front is a load balancer that takes its servers in turn.
type front struct {
	*httptest.Server
	requests atomic.Int64
}

func newFront(t *testing.T, urls ...string) *front {
	f := &front{}
	var servers []http.Handler
	for _, url := range urls {
		servers = append(servers, chtest.NewProxy(t, url))
	}
	f.Server = serve(t, func(w http.ResponseWriter, r *http.Request) {
		servers[f.requests.Add(1)%int64(len(servers))].ServeHTTP(w, r)
	})
	return f
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// rewriting returns an address at which the server seems to be another release, or to have
// another clock, because a piece of each query is replaced.
func rewriting(t *testing.T, url string, pairs ...string) string {
	proxy, replacer := chtest.NewProxy(t, url), strings.NewReplacer(pairs...)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		sql, _ := io.ReadAll(r.Body)
		sql = []byte(replacer.Replace(string(sql)))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(sql)), int64(len(sql))
		proxy.ServeHTTP(w, r)
	}).URL
}
