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
	body, err := readJSON[struct {
		Name   string      `json:"name"`
		Config configBody  `json:"config"`
		Limit  json.Number `json:"limit"`
	}](c)
	if err != nil {
		return err
	}
	if body.Config == nil {
		return api.Errorf(api.Invalid, `the body has no "config"; send {"config": {"topics": "events", ...}, "limit": 10}`)
	}
	limit, err := parseNumber("limit", cmp.Or(body.Limit.String(), "10"), 1, preview.MaxLimit)
	if err != nil {
		return err
	}
	config, _, err := body.Config.flatten()
	if err != nil {
		return err
	}
	config["name"] = cmp.Or(config["name"], body.Name)
	result, err := s.Worker.Preview(c.Request.Context(), config, int(limit))
	return reply(c, http.StatusOK, result, err)
}

// audit answers with one report. With ?progress, a long audit sends one a second before that, each
// on a line of its own, and an error after the first line comes as a last line.
func (s *server) audit(c *gin.Context) error {
	progress, err := queryFlag(c, "progress")
	if err != nil {
		return err
	}
	lines, next := json.NewEncoder(c.Writer), time.Now().Add(time.Second)
	report, err := s.Worker.Audit(c.Request.Context(), c.Param("name"), func(r audit.Report) {
		if progress && time.Now().After(next) {
			next = time.Now().Add(time.Second)
			c.Header("Content-Type", "application/x-ndjson")
			_ = lines.Encode(r) // a caller that has gone ends the context
			c.Writer.Flush()
		}
	})
	if err != nil && c.Writer.Written() {
		return lines.Encode(errorBody{statusOf(err), err.Error()})
	}
	return reply(c, http.StatusOK, report, err)
}
