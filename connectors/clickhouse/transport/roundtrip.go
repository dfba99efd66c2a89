package transport

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"

	"millrace/connectors/fault"
)

const (
	maxReplySize     = 64 << 20
	maxExceptionSize = 1 << 20
)

// replyKind says what a successful reply holds.
type replyKind int

const (
	// anyReply is read into memory as a whole, and not examined.
	anyReply replyKind = iota
	// nativeReply is read into memory as a whole, and must be in the Native format.
	nativeReply
	// emptyReply acknowledges an insert.
	emptyReply
	// streamedReply is passed on while it arrives.
	streamedReply
)

// request holds what roundTripper must know about a call, beyond what the driver puts in the HTTP request.
type request struct {
	endpoint *Endpoint
	reply    replyKind
	// repeatable lets net/http send the request again if the idle connection that it took was dead.
	repeatable bool
	// form, if set, is a multipart body that holds the query and a block. formType is its content type.
	form     io.Reader
	formType string
}

type requestKey struct{}

// roundTripper sits between the driver and the network. It adds the login to each request, and gives the driver
// only the replies that are a success from ClickHouse itself. The driver therefore never follows a redirect, which
// would repeat the login or the block at another address.
type roundTripper struct{}

func (roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if ctx.Value(greetingKey{}) != nil {
		body, err := greetingReply()
		if err != nil {
			return nil, err
		}
		return bufferedResponse(req, body), nil
	}
	return ctx.Value(requestKey{}).(request).send(req.Clone(ctx))
}

func (r request) send(req *http.Request) (*http.Response, error) {
	r.prepare(req)
	res, err := r.endpoint.sockets.RoundTrip(req)
	if err != nil {
		return nil, r.endpoint.classify(err)
	}
	if r.reply == streamedReply {
		if err := r.checkStream(res); err != nil {
			_ = res.Body.Close()
			return nil, err
		}
		return res, nil
	}
	defer func() { _ = res.Body.Close() }()
	body, err := r.readReply(res)
	if err != nil {
		return nil, err
	}
	return bufferedResponse(req, body), nil
}

func (r request) prepare(req *http.Request) {
	req.Header.Set("User-Agent", "millrace")
	r.endpoint.login.apply(req)
	if r.repeatable {
		req.Header["Idempotency-Key"] = nil // A nil value marks the request for net/http, and is not sent.
	}
	if r.form != nil {
		req.Header.Set("Content-Type", r.formType)
		req.Body = io.NopCloser(r.form)
		req.GetBody = nil
		req.ContentLength = -1
	}
}

// apply replaces the login of the user "default", which the driver adds when it is given none.
func (l Login) apply(req *http.Request) {
	const userHeader, certificateHeader = "X-ClickHouse-User", "X-ClickHouse-SSL-Certificate-Auth"
	req.URL.User = nil
	for _, name := range []string{"Authorization", userHeader, certificateHeader} {
		req.Header.Del(name)
	}
	if l.Certificate {
		req.Header.Set(userHeader, l.User)
		req.Header.Set(certificateHeader, "on")
	} else if l.User != "" {
		req.SetBasicAuth(l.User, l.Password)
	}
}

// readReply reads the whole body. That way a broken connection is an error here, and never reaches the driver's
// decoder, which can mistake the end of its input for the end of the result.
func (r request) readReply(res *http.Response) ([]byte, error) {
	e := r.endpoint
	body, readErr := io.ReadAll(io.LimitReader(res.Body, maxReplySize+1))
	if err := cmp.Or(replyError(res, body), readErr); err != nil {
		return nil, e.classify(err)
	}
	formatName := res.Header.Get("X-ClickHouse-Format")
	switch {
	case r.reply == emptyReply && len(body) > 0:
		// An insert has no result, so this is an error that came after the server had sent its headers.
		if x := findException(body); x != nil {
			return nil, e.classify(x)
		}
		return nil, e.classify(ErrBadReply)
	case len(body) > maxReplySize:
		return nil, fmt.Errorf("%w: it is cut short", ErrBadReply)
	case r.reply == nativeReply && formatName != "" && formatName != "Native":
		return nil, e.DroppedSettingsError()
	case r.reply == nativeReply && endsInsideBlock(body):
		return nil, fmt.Errorf("%w: it is cut short", ErrBadReply)
	}
	return body, nil
}

// checkStream examines the headers of a reply whose body the caller will read.
func (r request) checkStream(res *http.Response) error {
	if replyError(res, nil) != nil {
		body, _ := io.ReadAll(io.LimitReader(res.Body, maxExceptionSize))
		return r.endpoint.classify(replyError(res, body))
	}
	endsOnlyByClosing := res.ContentLength < 0 && len(res.TransferEncoding) == 0 && res.ProtoMajor == 1
	if endsOnlyByClosing {
		return fault.Setupf("a proxy at %s does not mark the end of its replies, so a part would pass for the whole; "+
			"let it speak HTTP/1.1", r.endpoint.Address)
	}
	return nil
}

func bufferedResponse(req *http.Request, body []byte) *http.Response {
	return &http.Response{
		StatusCode:    http.StatusOK,
		Header:        http.Header{},
		Request:       req,
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(bytes.NewReader(body)),
	}
}
