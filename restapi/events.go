package restapi

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
	"millrace/worker"
	"millrace/worker/events"
)

// transferTime bounds the upload of events and the download of a result, which hold memory.
const transferTime = time.Minute

func (s *server) postEvents(c *gin.Context) error {
	wait, err := queryFlag(c, "wait")
	if err = errors.Join(err, onlyParameters(c, "name", "topic", "wait")); err != nil {
		return err
	}
	r := events.Request{
		Connector: subject(c, access.Ingest), Topic: c.Query("topic"), Wait: wait,
		Body: c.Request.Body, Length: c.Request.ContentLength,
	}
	if r.Connector == "" {
		return worker.Refuse(worker.Invalid, "name the connector: /v0/events?name=CONNECTOR")
	}
	switch strings.ToLower(c.GetHeader("Content-Encoding")) {
	case "", "identity":
	case "gzip", "x-gzip":
		r.Gzip = true
	default:
		return &errorBody{http.StatusUnsupportedMediaType, "send events plain, or with Content-Encoding: gzip"}
	}
	// net/http lifts the deadline when the body has been read.
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(transferTime))
	receipt, err := s.events.Post(c.Request.Context(), r)
	return reply(c, http.StatusAccepted, receipt, err)
}
