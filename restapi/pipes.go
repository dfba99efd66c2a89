package restapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/restapi/access"
	"millrace/restapi/connections"
	"millrace/worker/api"
	"millrace/worker/pipes"
)

// maxValuesBytes bounds the query string, so that each value, once escaped, fits ClickHouse's limit for a parameter.
const maxValuesBytes = 32 << 10

func (s *server) listPipes(c *gin.Context) error {
	list, err := s.pipes.List(c.Request.Context())
	return reply(c, http.StatusOK, list, err)
}

func (s *server) putPipe(c *gin.Context) error {
	body, err := readJSON[pipeBody](c)
	if err != nil {
		return err
	}
	d, err := body.definition(c.Param("pipe"))
	if err != nil {
		return err
	}
	stored, created, err := s.pipes.Put(c.Request.Context(), d)
	if created {
		return reply(c, http.StatusCreated, stored, err)
	}
	return reply(c, http.StatusOK, stored, err)
}

func (s *server) checkPipe(c *gin.Context) error {
	body, err := readJSON[api.CheckPipeRequest[pipeBody]](c)
	if err != nil {
		return err
	}
	d, err := body.Pipe.definition(c.Param("pipe"))
	if err != nil {
		return err
	}
	diff, err := s.pipes.Check(c.Request.Context(), d, body.Config)
	return reply(c, http.StatusOK, diff, err)
}

// pipeBody is a pipe as users write it.
type pipeBody map[string]json.RawMessage

// definition decodes the pipe. It refuses an unknown field: if "user" were mistyped and ignored, the pipe would run
// with its connector's login.
func (body pipeBody) definition(name string) (pipes.Definition, error) {
	var d pipes.Definition
	textFields := map[string]*string{
		"name": &d.Name, "connector": &d.Connector, "sql": &d.SQL, "user": &d.User, "password": &d.Password,
	}
	for field, raw := range body {
		if field == "defaults" {
			var err error
			if d.Defaults, err = readDefaults(raw); err != nil {
				return d, api.Errorf(api.Invalid, `defaults: give an object, such as {"day": "2026-01-31", "limit": 10}`)
			}
			continue
		}
		text, known := textFields[field]
		if !known {
			nearest := connectors.Nearest(field, []string{"name", "connector", "sql", "user", "password", "defaults"})
			return d, api.Errorf(api.Invalid, "the field %q is unknown; did you mean %s?", field, nearest)
		}
		if err := json.Unmarshal(raw, text); err != nil {
			return d, api.Errorf(api.Invalid, "%s: give text, in quotes", field)
		}
		if field == "user" && d.User == "" {
			return d, api.Errorf(api.Invalid, "user: it is empty; name one, or leave the field out to use the connector's login")
		}
	}
	d.Name = cmp.Or(d.Name, name)
	if d.Name != name {
		return d, api.Errorf(api.Invalid, "name: the body says %q, and the URL %q", d.Name, name)
	}
	return d, nil
}

// readDefaults keeps numbers, booleans and arrays as the text that a caller would write.
func readDefaults(object json.RawMessage) (map[string]*string, error) {
	var raws map[string]json.RawMessage
	err := json.Unmarshal(object, &raws)
	defaults := map[string]*string{}
	for name, raw := range raws {
		var text *string
		if json.Unmarshal(raw, &text) != nil {
			text = new(string(raw))
		}
		defaults[name] = text
	}
	return defaults, err
}

func (s *server) deletePipe(c *gin.Context) error {
	return replyEmpty(c, http.StatusNoContent, s.pipes.Delete(c.Request.Context(), c.Param("pipe")))
}

func (s *server) callPipe(c *gin.Context) (err error) {
	call := pipes.Call{Pipe: resourceName(c, access.Query), Trusted: isAdmin(c)}
	var contentType string
	switch path.Ext(c.Param("pipe")) {
	case ".json":
		call.Format = "JSON"
		contentType = "application/json; charset=utf-8"
	case ".ndjson":
		call.Format = "JSONEachRow"
		contentType = "application/x-ndjson; charset=utf-8"
	case ".csv":
		call.Format = "CSVWithNames"
		contentType = "text/csv; charset=utf-8"
	default:
		return api.Errorf(api.Invalid, "end the pipe's name with .json, .ndjson or .csv")
	}
	if len(c.Request.URL.RawQuery) > maxValuesBytes {
		return api.NewHTTPError(http.StatusRequestURITooLong, "the parameters are over the limit of 32 KiB")
	}
	// URL.Query would drop a value that it cannot read, and its default would be used.
	if call.Values, err = url.ParseQuery(c.Request.URL.RawQuery); err != nil {
		return api.Errorf(api.Invalid, "the parameters cannot be read (%v); percent-encode each value", err)
	}
	return s.pipes.Run(c.Request.Context(), call, func(result []byte) {
		connections.MayBeSlow(c.Request)
		_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(transferTimeout))
		// The length lets the caller notice a result that is cut short.
		c.Header("Content-Length", strconv.Itoa(len(result)))
		c.Header("Cache-Control", "no-store")
		c.Header("Content-Type", contentType)
		// The result is counted in the budget already. One large write would be counted against the connection too.
		for part := range slices.Chunk(result, 64<<10) {
			if _, err := c.Writer.Write(part); err != nil {
				return
			}
		}
	})
}
