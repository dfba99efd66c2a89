package registry

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
)

// unknownIDError says that an id names no schema of the connector's format. Reader decides whose fault that is.
type unknownIDError struct{ error }

// noSuchSchema distinguishes the registry's own answer from the 404 of a wrong path or of another server.
func noSuchSchema(err error) bool {
	reply, ok := errors.AsType[*sr.ResponseError](err)
	return ok && reply.ErrorCode == sr.ErrSchemaNotFound.Code
}

// statusOf returns the HTTP status of an error reply, or 0.
func statusOf(err error) int {
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
		return reply.StatusCode
	}
	return 0
}

// classify turns the error of a request into a setup fault or a transient one, but never into a bad record.
// It quotes no reply, since that of a proxy may repeat the login.
func (c *client) classify(what string, err error) error {
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
		status := fmt.Sprintf("%d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
		switch code := reply.StatusCode; {
		case code == http.StatusUnauthorized, code == http.StatusForbidden:
			return fault.Setupf("%s refuses to show %s (%s); check schema.registry.user and .password, or .token",
				c.address, what, status)
		case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
			return fmt.Errorf("%s answers %s when asked for %s", c.address, status, what)
		case reply.ErrorCode == sr.ErrSubjectNotFound.Code, reply.ErrorCode == sr.ErrVersionNotFound.Code:
			return fault.Skippablef("%s lacks %s, to which a schema refers; register it again", c.address, what)
		}
		return c.notRegistry("it answers " + status + " when asked for " + what)
	}
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case is[*tls.CertificateVerificationError](err), alert != nil && alert.Op == "remote error":
		return fault.Setupf("no TLS connection to %s: %w; check the schema.registry.tls keys", c.address, err)
	case errors.Is(err, http.ErrSchemeMismatch), is[tls.RecordHeaderError](err):
		return c.notRegistry("it does not speak TLS")
	case is[*json.SyntaxError](err), is[*json.UnmarshalTypeError](err), is[*http.MaxBytesError](err):
		return c.notRegistry("its reply is not " + what)
	}
	return fmt.Errorf("cannot reach %s: %w", c.address, err)
}

func (c *client) notRegistry(why string) error {
	return fault.Setupf("cannot use %s: %s; check schema.registry.url, with its scheme and path", c.address, why)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
