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

// guardOrigin keeps a foreign web page from using an operator's browser to reach the API. A direct request from such
// a page shows in the Origin header. DNS rebinding, where the page's own name points at this worker, shows in Host.
func (s *server) guardOrigin(c *gin.Context) {
	c.Header("X-Content-Type-Options", "nosniff")
	// With logins any name is safe, because a browser sends a login only to the name that it was entered for.
	if s.Logins == nil && !s.isAllowedHost(c.Request.Host) {
		replyError(c, http.StatusForbidden,
			"this worker does not answer to the name in the Host header; add it with --allowed-hosts")
		return
	}
	if origin := c.GetHeader("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, c.Request.Host) {
			replyError(c, http.StatusForbidden, "requests from pages of another origin are refused")
		}
	}
}

// isAllowedHost reports whether a Host header holds an IP address, localhost, or one of the configured names.
func (s *server) isAllowedHost(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	matches := func(name string) bool { return strings.EqualFold(name, strings.TrimSuffix(host, ".")) }
	return matches("localhost") || slices.ContainsFunc(s.Hosts, matches)
}

// recoverPanic replaces gin's own recovery, which logs the request. A request may hold secrets.
func (s *server) recoverPanic(c *gin.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("a request failed", "route", c.FullPath(), "panic", panics.Describe(cause), "stack", panics.Stack())
			replyError(c, http.StatusInternalServerError, "the request failed; the worker's log has the cause")
		}
	}()
	c.Next()
}
