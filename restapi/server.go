// Package restapi serves Kafka Connect's REST API and Millrace's own routes, alike on every worker.
package restapi

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/hashicorp/go-hclog"

	"millrace/restapi/access"
	"millrace/restapi/connections"
	"millrace/worker"
	"millrace/worker/ingest"
	"millrace/worker/pipes"
)

// Options configure the API of one worker.
type Options struct {
	Worker *worker.Worker
	Peers  *Peers
	// Logins returns those of the auth file as it is now. Without it every caller is an admin.
	Logins func() *access.Logins
	// Hosts are the names by which it may be called without logins, besides localhost and IP addresses.
	Hosts           []string
	Version, Commit string
	Log             hclog.Logger
}

type server struct {
	Options
	events *ingest.Handler
	pipes  *pipes.Pipes
	// levelChanged is when the log's level was last set through the API, in milliseconds.
	levelChanged atomic.Pointer[int64]
}

// New returns the handler of all routes.
func New(o Options) http.Handler {
	s := &server{Options: o, events: ingest.New(o.Worker), pipes: pipes.New(o.Worker)}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash, router.HandleMethodNotAllowed = false, true
	router.Use(s.recoverPanic, s.guardOrigin)
	router.NoRoute(func(c *gin.Context) { refuse(c, http.StatusNotFound, "HTTP 404 Not Found") })
	router.NoMethod(func(c *gin.Context) { refuse(c, http.StatusMethodNotAllowed, "HTTP 405 Method Not Allowed") })
	for _, r := range s.routes() {
		router.Handle(r.method, r.path, s.answer(r))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Connect's clients write trailing slashes, and not all follow a redirect.
		if path := strings.TrimRight(r.URL.Path, "/"); path != "" {
			r.URL.Path = path
		}
		router.ServeHTTP(w, r)
	})
}

func (s *server) answer(r route) gin.HandlerFunc {
	return func(c *gin.Context) {
		// Probes and other workers are answered quickly, and must get through.
		if r.role != access.Open && r.role != access.Peer && connections.Busy(c.Request) {
			c.Header("Connection", "close")
			refuse(c, http.StatusTooManyRequests, connections.ErrFull.Error())
			return
		}
		err := s.authorize(c, r.role)
		if err == nil {
			err = r.handle(c)
		}
		if err != nil {
			refuse(c, statusOf(err), err.Error())
		}
	}
}
