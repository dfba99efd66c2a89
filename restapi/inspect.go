package restapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
	"millrace/worker/audit"
	"millrace/worker/preview"
)

func (s *server) preview(c *gin.Context) error {
	body, err := readJSON[api.PreviewRequest](c)
	if err != nil {
		return err
	}
	if body.Config == nil {
		return api.Errorf(api.Invalid, `the body has no "config"; send {"config": {"topics": "events", ...}, "limit": 10}`)
	}
	limit, err := api.ParseNumber("limit", cmp.Or(body.Limit.String(), "10"), 1, preview.MaxLimit)
	if err != nil {
		return err
	}
	config, _, err := body.Config.Flatten()
	if err != nil {
		return err
	}
	config["name"] = cmp.Or(config["name"], body.Name)
	result, err := s.admin.Preview(c.Request.Context(), config, int(limit))
	return reply(c, http.StatusOK, result, err)
}

// audit answers with one report. With ?progress, it sends an interim report every second before that, each on a
// line of its own. An error after the first line is sent as the last line, since the status has gone out.
func (s *server) audit(c *gin.Context) error {
	progress, err := queryFlag(c, "progress")
	if err != nil {
		return err
	}
	lines := json.NewEncoder(c.Writer)
	next := time.Now().Add(time.Second)
	report, err := s.admin.Audit(c.Request.Context(), c.Param("name"), func(r audit.Report) {
		if progress && time.Now().After(next) {
			next = time.Now().Add(time.Second)
			c.Header("Content-Type", "application/x-ndjson")
			_ = lines.Encode(r) // If the caller has gone, the context ends the audit.
			c.Writer.Flush()
		}
	})
	if err != nil && c.Writer.Written() {
		return lines.Encode(api.NewHTTPError(statusOf(err), err.Error()))
	}
	return reply(c, http.StatusOK, report, err)
}
