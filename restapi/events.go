package restapi

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
	"millrace/restapi/connections"
	"millrace/worker/api"
	"millrace/worker/ingest"
)

const (
	// transferTimeout bounds the upload of events and the download of a result, since both hold memory.
	transferTimeout = time.Minute
	// discardTimeout is how long the rest of a refused body is read and discarded.
	discardTimeout = 2 * time.Second
)

func (s *server) postEvents(c *gin.Context) error {
	wait, err := queryFlag(c, "wait")
	err = errors.Join(err, onlyParameters(c, "name", "topic", "wait"))
	if err != nil {
		return err
	}
	r := ingest.Request{
		Connector: resourceName(c, access.Ingest), Topic: c.Query("topic"), Wait: wait,
		Body: c.Request.Body, Length: c.Request.ContentLength,
	}
	if r.Connector == "" {
		return api.Errorf(api.Invalid, "name the connector: /v0/events?name=CONNECTOR")
	}
	if strings.HasPrefix(strings.ToLower(c.ContentType()), "multipart/") {
		return api.NewHTTPError(http.StatusUnsupportedMediaType,
			"send the lines as the body, not in a form: curl --data-binary @FILE")
	}
	switch strings.ToLower(c.GetHeader("Content-Encoding")) {
	case "", "identity":
	case "gzip", "x-gzip":
		r.Gzip = true
	default:
		return api.NewHTTPError(http.StatusUnsupportedMediaType, "send events plain, or with Content-Encoding: gzip")
	}
	connections.MayBeSlow(c.Request)
	control := http.NewResponseController(c.Writer)
	// net/http lifts the deadline when the body has been read.
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout))
	receipt, err := s.events.Post(c.Request.Context(), r)
	if err != nil && c.GetHeader("Expect") == "" {
		// Many clients read no reply until they have sent their whole body, and would see only a broken connection.
		_ = control.SetReadDeadline(time.Now().Add(discardTimeout))
		_, _ = io.Copy(io.Discard, c.Request.Body)
	}
	return reply(c, http.StatusAccepted, receipt, err)
}
