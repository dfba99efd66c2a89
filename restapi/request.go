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
	// decodedFactor is the memory that a byte of JSON can take as a config of short keys.
	decodedFactor = 12
)

// readBody reads a body within the limits of size, time and memory.
func readBody(c *gin.Context) ([]byte, error) {
	body, err := connections.ReadBody(c.Request, http.MaxBytesReader(c.Writer, c.Request.Body, maxBodyBytes), decodedFactor)
	_, large := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return body, nil
	case large:
		return nil, &errorBody{http.StatusRequestEntityTooLarge, "the request's body is over the limit of 1 MiB"}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &errorBody{http.StatusRequestTimeout, "the request's body did not arrive within " + connections.BodyTime.String() + "; send it again"}
	case errors.Is(err, connections.ErrFull):
		return nil, api.Errorf(api.Busy, "%v", err)
	}
	return nil, api.Errorf(api.Invalid, "the request's body cannot be read: %v", err)
}

// readJSON takes any Content-Type, since curl -d sends a wrong one. Its errors quote nothing of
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

// configBody is a config as users write it: numbers, booleans and lists too.
type configBody map[string]json.RawMessage

// readConfig reads a whole config, in which null is the same as no value.
func readConfig(c *gin.Context) (map[string]string, error) {
	body, err := readJSON[configBody](c)
	if err != nil {
		return nil, err
	}
	config, _, err := body.flatten()
	return config, err
}

// flatten returns the values as text, and the keys that are null.
func (b configBody) flatten() (config map[string]string, nulls []string, err error) {
	config = make(map[string]string, len(b))
	for key, raw := range b {
		var list []string
		var text string
		switch raw[0] {
		case 'n':
			nulls = append(nulls, key)
			continue
		case '"':
			err = json.Unmarshal(raw, &text)
		case '[', '{':
			err = json.Unmarshal(raw, &list)
			text = strings.Join(list, ",")
		default:
			text = string(raw)
		}
		if err != nil {
			return nil, nil, api.Errorf(api.Invalid,
				`the value of %q is not text; a config is one flat object, such as {"topics": "events", "clickhouse.url": "http://localhost:8123"}`, key)
		}
		config[key] = text
	}
	return config, nulls, nil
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

// onlyParameters refuses a mistyped parameter, where leaving it out would do more than was meant.
func onlyParameters(c *gin.Context, known ...string) error {
	for name := range c.Request.URL.Query() {
		if !slices.Contains(known, name) {
			return api.Errorf(api.Invalid, "the parameter %q is unknown; did you mean %s?", name, connectors.Nearest(name, known))
		}
	}
	return nil
}

func parseNumber(name, text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, api.Errorf(api.Invalid, "%s must be a whole number from %d to %d, not %q", name, least, most, text)
	}
	return n, nil
}

// reply writes a handler's result, unless there is an error.
func reply[T any](c *gin.Context, code int, body T, err error) error {
	if err == nil {
		c.JSON(code, body)
	}
	return err
}

// replyEmpty writes a status alone, unless there is an error.
func replyEmpty(c *gin.Context, code int, err error) error {
	if err == nil {
		c.Status(code)
	}
	return err
}
