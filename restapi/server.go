// Package restapi serves Kafka Connect's REST API and Millrace's own routes, alike on every worker.
package restapi

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/hashicorp/go-hclog"

	"millrace/worker"
)

// Options configure the API of one worker.
type Options struct {
	Worker *worker.Worker
	// Hosts are the names by which it may be called, besides localhost and IP addresses.
	Hosts   []string
	Version string
	Log     hclog.Logger
}

type server struct{ Options }

// New returns the handler of all routes.
func New(o Options) http.Handler {
	s := &server{o}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash, router.HandleMethodNotAllowed = false, true
	router.Use(s.recoverPanic, s.guardOrigin)
	router.NoRoute(func(c *gin.Context) { refuse(c, http.StatusNotFound, "HTTP 404 Not Found") })
	router.NoMethod(func(c *gin.Context) { refuse(c, http.StatusMethodNotAllowed, "HTTP 405 Method Not Allowed") })
	for _, r := range s.routes() {
		router.Handle(r.method, r.path, s.answer(r.handle))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Connect's clients write trailing slashes, and not all follow a redirect.
		if path := strings.TrimRight(r.URL.Path, "/"); path != "" {
			r.URL.Path = path
		}
		router.ServeHTTP(w, r)
	})
}

// route is one method and path. Its handler writes the reply, or returns why it cannot.
type route struct {
	method, path string
	handle       func(*gin.Context) error
}

func (s *server) routes() []route {
	const get, post, put, patch, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete
	return []route{
		{get, "/", s.root},
		{get, "/livez", s.livez},
		{get, "/readyz", s.readyz},

		{get, "/connectors", s.listConnectors},
		{post, "/connectors", s.createConnector},
		{get, "/connectors/:name", s.getConnector},
		{del, "/connectors/:name", s.deleteConnector},
		{get, "/connectors/:name/config", s.getConfig},
		{put, "/connectors/:name/config", s.putConfig},
		{patch, "/connectors/:name/config", s.patchConfig},
		{get, "/connectors/:name/status", s.getStatus},
		{put, "/connectors/:name/pause", s.pause},
		{put, "/connectors/:name/resume", s.resume},
		{put, "/connectors/:name/stop", s.stop},
		{get, "/connectors/:name/offsets", s.getOffsets},
		{patch, "/connectors/:name/offsets", s.alterOffsets},
		{del, "/connectors/:name/offsets", s.resetOffsets},

		{get, "/connectors/:name/partitions", s.listPartitions},
		{post, "/connectors/:name/partitions/:topic/:partition/skip", s.skip},
		{get, "/connectors/:name/batches", s.listBatches},
		{post, "/connectors/:name/batches/:id/resolve", s.resolve},
		{get, "/connectors/:name/dead-letters", s.listDeadLetters},
		{post, "/connectors/:name/dead-letters/replay", s.replay},
		{get, "/connectors/:name/log", s.getLog},
		{post, "/connectors/:name/rebalance", s.rebalance},

		{get, "/cluster", s.getCluster},
		{post, "/cluster/rebalance", s.rebalance},
		{put, "/cluster/workers/:id/drain", s.drain},
		{del, "/cluster/workers/:id/drain", s.drain},

		{post, reportPath, s.peerReport},
		{post, orderPath, s.peerOrder},
	}
}
