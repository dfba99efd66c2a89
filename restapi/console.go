package restapi

import (
	"cmp"
	"embed"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

//go:embed console/*.html console/*.js console/*.css console/*.svg
var consoleFiles embed.FS

// consolePolicy allows only the console's own files and API. It also forbids APIs such as innerHTML, so that
// text from a Kafka message cannot become markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

func (s *server) console(c *gin.Context) error {
	// The page's links are relative, so that it works under a proxy's prefix. They need the trailing slash.
	if c.Param("file") == "" && !requestedWithSlash(c.Request) {
		c.Header("Location", "ui/")
		return replyEmpty(c, http.StatusFound, nil)
	}
	name := cmp.Or(c.Param("file"), "index.html")
	content, err := consoleFiles.ReadFile("console/" + name)
	if err != nil {
		return api.Errorf(api.NotFound, "the console has no file %q; it starts at /ui/", name)
	}
	c.Header("Content-Security-Policy", consolePolicy)
	c.Header("Referrer-Policy", "same-origin")
	// After an upgrade, a browser must not mix cached files with those of the new release.
	c.Header("Cache-Control", "no-store")
	c.Data(http.StatusOK, mime.TypeByExtension(path.Ext(name)), content)
	return nil
}

// requestedWithSlash checks the original request, because New trims trailing slashes from the path.
func requestedWithSlash(r *http.Request) bool {
	requested, _, _ := strings.Cut(r.RequestURI, "?")
	return strings.HasSuffix(requested, "/")
}
