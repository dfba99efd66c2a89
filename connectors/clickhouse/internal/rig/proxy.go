package rig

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

// Balancer is a load balancer that takes its servers in turn.
type Balancer struct {
	*httptest.Server
	Requests atomic.Int64
}

// NewBalancer starts a load balancer for the servers at the URLs.
func NewBalancer(t *testing.T, urls ...string) *Balancer {
	f := &Balancer{}
	var servers []http.Handler
	for _, url := range urls {
		servers = append(servers, chtest.NewProxy(t, url))
	}
	f.Server = Serve(t, func(w http.ResponseWriter, r *http.Request) {
		servers[f.Requests.Add(1)%int64(len(servers))].ServeHTTP(w, r)
	})
	return f
}

// Serve starts an HTTP server for the length of the test.
func Serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// Rewriting returns an address at which the server seems to be another release, or to have
// another clock, because a part of each query is replaced.
func Rewriting(t *testing.T, url string, pairs ...string) string {
	proxy := chtest.NewProxy(t, url)
	replacer := strings.NewReplacer(pairs...)
	return Serve(t, func(w http.ResponseWriter, r *http.Request) {
		sql, _ := io.ReadAll(r.Body)
		sql = []byte(replacer.Replace(string(sql)))
		r.Body = io.NopCloser(bytes.NewReader(sql))
		r.ContentLength = int64(len(sql))
		proxy.ServeHTTP(w, r)
	}).URL
}
