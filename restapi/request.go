package restapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/restapi/connections"
	"millrace/worker/api"
)

const (
	maxBodyBytes = 1 << 20
	// decodedFactor is how many bytes of memory one byte of JSON can take once decoded, as in a config of short keys.
	decodedFactor = 12
)

// readBody reads a body within the limits of size, time and memory.
func readBody(c *gin.Context) ([]byte, error) {
	limited := http.MaxBytesReader(c.Writer, c.Request.Body, maxBodyBytes)
	body, err := connections.ReadBody(c.Request, limited, decodedFactor)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return body, nil
	case tooLarge:
		return nil, api.NewHTTPError(http.StatusRequestEntityTooLarge, "the request's body is over the limit of 1 MiB")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, api.NewHTTPError(http.StatusRequestTimeout,
			"the request's body did not arrive within "+connections.BodyTimeout.String()+"; send it again")
	case errors.Is(err, connections.ErrFull):
		return nil, api.Errorf(api.Busy, "%v", err)
	}
	return nil, api.Errorf(api.Invalid, "the request's body cannot be read: %v", err)
}

// readJSON accepts any Content-Type, since curl -d sends a wrong one. Its errors quote nothing of
// the body, which may hold secrets.
func readJSON[T any](c *gin.Context) (T, error) {
	var into T
	body, err := readBody(c)
	if err != nil {
		return into, err
	}
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if len(bytes.TrimSpace(body)) == 0 {
		return into, api.Errorf(api.Invalid, "the request has no body; send a JSON object")
	}
	err = json.Unmarshal(body, &into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(body[:syntax.Offset], []byte("\n"))
		return into, api.Errorf(api.Invalid, "the body is not valid JSON, at line %d: %v", line, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return into, api.Errorf(api.Invalid, "the body has a JSON %s where none belongs, at $.%s", kind, wrong.Field)
	}
	return into, err
}

// readConfig reads a whole config, in which null is the same as no value.
func readConfig(c *gin.Context) (map[string]string, error) {
	body, err := readJSON[api.ConfigBody](c)
	if err != nil {
		return nil, err
	}
	config, _, err := body.Flatten()
	return config, err
}

// queryFlag reads a boolean parameter. One without a value is true.
func queryFlag(c *gin.Context, name string) (bool, error) {
	text, given := c.GetQuery(name)
	if text == "" {
		return given, nil
	}
	flag, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		return false, api.Errorf(api.Invalid, "%s=%q is neither true nor false", name, text)
	}
	return flag, nil
}

// onlyParameters refuses an unknown parameter. It is for routes that would do more than the caller meant if a
// mistyped parameter, such as dry_run, were ignored.
func onlyParameters(c *gin.Context, known ...string) error {
	for name := range c.Request.URL.Query() {
		if !slices.Contains(known, name) {
			nearest := connectors.Nearest(name, known)
			return api.Errorf(api.Invalid, "the parameter %q is unknown; did you mean %s?", name, nearest)
		}
	}
	return nil
}
