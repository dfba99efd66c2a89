package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

// ErrBadReply says that a reply does not have the form that the query asked for.
var ErrBadReply = errors.New("cannot read ClickHouse's reply")

// ForeignReply is the HTTP status of a reply that did not come from ClickHouse. The body of such a reply is never
// shown, because a proxy's error page may echo the login.
type ForeignReply int

func (s ForeignReply) Error() string {
	return fmt.Sprintf("the reply (HTTP %d %s) is not ClickHouse's", int(s), http.StatusText(int(s)))
}

// NotForwarded reports whether the status is one with which a proxy declines to pass a request on.
func (s ForeignReply) NotForwarded() bool {
	switch s {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusProxyAuthRequired, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong:
		return true
	}
	return false
}

func (s ForeignReply) isTransient() bool {
	return s >= http.StatusInternalServerError || s == http.StatusRequestTimeout || s == http.StatusTooManyRequests
}

// replyError returns nil only for an HTTP 200 that came from ClickHouse.
func replyError(res *http.Response, body []byte) error {
	if code := res.Header.Get("X-ClickHouse-Exception-Code"); code != "" {
		x := cmp.Or(findException(body), &Exception{Text: "Code: " + code + "."})
		x.Code = int(Int(code))
		return x
	}
	if res.StatusCode != http.StatusOK || res.Header.Get("X-ClickHouse-Query-Id") == "" {
		return ForeignReply(res.StatusCode)
	}
	return nil
}

// classify gives the error of a request its fault.Kind, and adds what the operator should do about it.
func (e *Endpoint) classify(err error) error {
	err = fault.Errorf("ClickHouse at %s: %w", e.Address, err)
	if x, ok := errors.AsType[*Exception](err); ok {
		switch {
		case x.IsLoginFailure():
			return fault.Setupf("%w; check clickhouse.user and clickhouse.password", err)
		case x.HasCode(CodeAccessDenied):
			return fault.Setupf("%w; GRANT that to user %s", err, sqltext.Identifier(e.login.User))
		case x.IsTransient():
			return err
		case strings.Contains(x.Text, "pushing to view"): // The wording chooses only the advice.
			return fault.Setupf("%w; fix the view or its table, and the batch goes on", err)
		}
		return fault.Setupf("%w", err)
	}
	if status, ok := errors.AsType[ForeignReply](err); ok && !status.isTransient() {
		return fault.Setupf("%w; clickhouse.url must be the HTTP port (8123, or 8443 with TLS), "+
			"or a proxy that passes requests and replies unchanged", err)
	}
	if isTLSError(err) {
		return fault.Setupf("%w; check http:// or https:// in clickhouse.url, and the clickhouse.tls keys", err)
	}
	return err
}

func isTLSError(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	alertFromServer := op != nil && op.Op == "remote error"
	return untrusted || notTLS || alertFromServer
}

// DroppedSettingsError is the error for a reply which shows that the request's URL parameters did not arrive.
func (e *Endpoint) DroppedSettingsError() error {
	return fault.Setupf("a proxy at %s drops the settings of a request, and with them the token; "+
		"let it pass every URL parameter", e.Address)
}
