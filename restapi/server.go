// Package restapi serves Kafka Connect's REST API and Millrace's own routes. Every worker serves all of them.
//
// A handler reads its request, calls a service in worker/admin, worker/ingest or worker/pipes, and writes the
// reply. The types of requests and replies are in worker/api.
package restapi

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/hashicorp/go-hclog"

	"millrace/restapi/access"
	"millrace/restapi/client"
	"millrace/restapi/connections"
	"millrace/worker"
	"millrace/worker/admin"
	"millrace/worker/ingest"
	"millrace/worker/pipes"
)

// Options configure the API of one worker.
type Options struct {
	Worker *worker.Worker
	Peers  *client.Peers
	// Logins returns the current logins of the auth file. If it is nil, every caller is an admin.
	Logins func() *access.Logins
	// Hosts are the names by which a worker without logins may be called, besides localhost and IP addresses.
	Hosts           []string
	Version, Commit string
	Log             hclog.Logger
}

type server struct {
	Options
	admin  *admin.Service
	events *ingest.Handler
	pipes  *pipes.Pipes
	// levelChanged is when the log's level was last set through the API, in milliseconds since 1970.
	levelChanged atomic.Pointer[int64]
}

// New returns the handler of all routes.
func New(o Options) http.Handler {
	s := &server{
		Options: o,
		admin:   admin.New(o.Worker.ID, o.Worker, o.Peers),
		events:  ingest.New(o.Worker),
		pipes:   pipes.New(o.Worker, o.Worker.Environment),
	}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash = false
	router.HandleMethodNotAllowed = true
	router.Use(s.recoverPanic, s.guardOrigin)
	router.NoRoute(func(c *gin.Context) { replyError(c, http.StatusNotFound, "HTTP 404 Not Found") })
	router.NoMethod(func(c *gin.Context) { replyError(c, http.StatusMethodNotAllowed, "HTTP 405 Method Not Allowed") })
	for _, r := range s.routes() {
		router.Handle(r.method, r.path, s.handlerFor(r))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Kafka Connect's clients write trailing slashes, and not all of them follow a redirect.
		if path := strings.TrimRight(r.URL.Path, "/"); path != "" {
			r.URL.Path = path
		}
		router.ServeHTTP(w, r)
	})
}

// handlerFor checks the load and the caller's role, calls the route's handler, and writes any error.
func (s *server) handlerFor(r route) gin.HandlerFunc {
	return func(c *gin.Context) {
		// Probes and other workers are answered quickly, and must get through even when the API is overloaded.
		exempt := r.role == access.Open || r.role == access.Peer
		if !exempt && connections.Busy(c.Request) {
			c.Header("Connection", "close")
			replyError(c, http.StatusTooManyRequests, connections.ErrFull.Error())
			return
		}
		err := s.authorize(c, r.role)
		if err == nil {
			err = r.handle(c)
		}
		if err != nil {
			replyError(c, statusOf(err), err.Error())
		}
	}
}
