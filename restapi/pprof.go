package restapi

import (
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

const maxProfileSeconds = 300

// profile leaves out pprof's cmdline, which would show a password that was given as a flag.
func (s *server) profile(c *gin.Context) error {
	if _, err := api.ParseNumber("seconds", c.DefaultQuery("seconds", "1"), 1, maxProfileSeconds); err != nil {
		return err
	}
	var handler http.HandlerFunc
	switch name := c.Param("profile"); name {
	case "profile":
		handler = pprof.Profile
	case "trace":
		handler = pprof.Trace
	case "heap", "allocs", "goroutine":
		handler = pprof.Handler(name).ServeHTTP
	default:
		return api.Errorf(api.NotFound, "there is no profile %q; ask for profile, trace, heap, allocs or goroutine", name)
	}
	handler(c.Writer, c.Request)
	return nil
}
