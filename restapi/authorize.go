package restapi

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
	"millrace/worker/api"
)

type adminKey struct{}

// isAdmin reports whether the caller has the admin role, and so may see the content of Kafka messages.
func isAdmin(c *gin.Context) bool { return c.GetBool(adminKey{}) }

// authorize returns an error unless the caller has the route's role.
func (s *server) authorize(c *gin.Context, role access.Role) error {
	switch {
	case role == access.Open:
		return nil
	case role == access.Peer:
		return s.authorizePeer(c)
	case s.Logins == nil:
		c.Set(adminKey{}, true)
		return nil
	}
	login, err := s.Logins().Identify(c.Request)
	name := resourceName(c, role)
	switch {
	case errors.Is(err, access.ErrBusy):
		return api.NewHTTPError(http.StatusTooManyRequests, err.Error())
	case err != nil:
		if !isFromScript(c) {
			c.Header("WWW-Authenticate", `Basic realm="millrace", charset="UTF-8"`)
		}
		return api.NewHTTPError(http.StatusUnauthorized, err.Error())
	case !login.Has(role):
		return api.NewHTTPError(http.StatusForbidden,
			fmt.Sprintf("this needs the %s role, which login %s does not have", role, login.Name))
	case !login.MayUse(role, name):
		return api.NewHTTPError(http.StatusForbidden,
			fmt.Sprintf("the %s role of login %s does not cover %q", role, login.Name, name))
	}
	c.Set(adminKey{}, login.Has(access.Admin))
	return nil
}

// isFromScript reports whether a web page's script has made the request. Such a request gets no Basic challenge,
// because the browser would open a login dialog over the page. Browsers send no Sec-Fetch-Mode over plain HTTP,
// so the console adds X-Requested-With.
func isFromScript(c *gin.Context) bool {
	mode := c.GetHeader("Sec-Fetch-Mode")
	return (mode != "" && mode != "navigate") || c.GetHeader("X-Requested-With") != ""
}

// resourceName returns the connector that an ingest route is called for, or the pipe of a query route without its
// extension. The handlers use it too, so that they act on the same name that was authorized.
func resourceName(c *gin.Context, role access.Role) string {
	if role == access.Ingest {
		return c.Query("name")
	}
	return strings.TrimSuffix(c.Param("pipe"), path.Ext(c.Param("pipe")))
}
