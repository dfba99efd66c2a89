package restapi

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
)

type adminKey struct{}

// isAdmin reports whether the caller may see what messages hold.
func isAdmin(c *gin.Context) bool { return c.GetBool(adminKey{}) }

// authorize lets a request through only with its route's role.
func (s *server) authorize(c *gin.Context, role access.Role) error {
	switch {
	case role == access.Open:
		return nil
	case role == access.Peer:
		return s.checkPeer(c)
	case s.Logins == nil:
		c.Set(adminKey{}, true)
		return nil
	}
	login, err := s.Logins().Identify(c.Request)
	switch name := subject(c, role); {
	case errors.Is(err, access.ErrBusy):
		return &errorBody{http.StatusTooManyRequests, err.Error()}
	case err != nil:
		// A browser would answer a challenge to a page's own request with a dialog over that page.
		// Over plain HTTP it sends no Sec-Fetch-Mode, so the console adds a header of its own.
		if mode := c.GetHeader("Sec-Fetch-Mode"); (mode == "" || mode == "navigate") && c.GetHeader("X-Requested-With") == "" {
			c.Header("WWW-Authenticate", `Basic realm="millrace", charset="UTF-8"`)
		}
		return &errorBody{http.StatusUnauthorized, err.Error()}
	case !login.Has(role):
		return &errorBody{http.StatusForbidden, fmt.Sprintf("this needs the %s role, which login %s does not have", role, login.Name)}
	case !login.Reaches(role, name):
		return &errorBody{http.StatusForbidden, fmt.Sprintf("the %s role of login %s does not cover %q", role, login.Name, name)}
	}
	c.Set(adminKey{}, login.Has(access.Admin))
	return nil
}

// subject returns the connector that an ingest route is called for, from ?name=, or the pipe of a
// query route, from :pipe less its extension. Their handlers take the name from here too.
func subject(c *gin.Context, role access.Role) string {
	if role == access.Ingest {
		return c.Query("name")
	}
	return strings.TrimSuffix(c.Param("pipe"), path.Ext(c.Param("pipe")))
}
