package restapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/connectors/panics"
)

// guardOrigin keeps web pages from using an operator's browser to reach the API: directly, which
// shows in Origin, or by pointing their own name at this worker, which shows in Host.
func (s *server) guardOrigin(c *gin.Context) {
	c.Header("X-Content-Type-Options", "nosniff")
	host := (&url.URL{Host: c.Request.Host}).Hostname()
	_, notAddress := netip.ParseAddr(host)
	named := func(name string) bool { return strings.EqualFold(name, strings.TrimSuffix(host, ".")) }
	// A browser sends no login to a name that it did not get it for, so with logins any name will do.
	if s.Logins == nil && notAddress != nil && !named("localhost") && !slices.ContainsFunc(s.Hosts, named) {
		refuse(c, http.StatusForbidden, "this worker does not answer to the name in the Host header; add it with --allowed-hosts")
		return
	}
	if origin := c.GetHeader("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, c.Request.Host) {
			refuse(c, http.StatusForbidden, "requests from pages of another origin are refused")
		}
	}
}

// recoverPanic logs no request, unlike gin's own, since one may hold secrets.
func (s *server) recoverPanic(c *gin.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("a request failed", "route", c.FullPath(), "panic", panics.Describe(cause), "stack", panics.Stack())
			refuse(c, http.StatusInternalServerError, "the request failed; the worker's log has the cause")
		}
	}()
	c.Next()
}
