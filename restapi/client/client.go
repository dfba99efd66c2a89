// Package client calls a worker's REST API. Client is for the command line, and Peers for calls between workers.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"millrace/worker/api"
)

const (
	// replyTimeout bounds each request of a Client, except an audit.
	replyTimeout = 2 * time.Minute
	// connectTimeout bounds the TCP connection, and then the TLS handshake.
	connectTimeout = 10 * time.Second
)

// Options configure a Client.
type Options struct {
	// URL is any worker's address, with its scheme and without a trailing slash.
	URL string
	// Token is a login's token, or NAME:PASSWORD. It may be empty.
	Token string
	// RootCAs are the authorities to trust. Without them, the system's are trusted.
	RootCAs *x509.CertPool
	// Explain, if set, replaces each error of a request, for example to add advice. It is given an *api.HTTPError
	// if a worker has answered, and otherwise one of this package's errors.
	Explain func(error) error
}

// Client calls one worker. It is safe for concurrent use.
type Client struct {
	url  string
	http *http.Client
	// setHeaders adds the caller's credentials to a request.
	setHeaders func(*http.Request)
	explain    func(error) error
}

// New returns a client, which connects when it is first used.
func New(o Options) *Client {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		TLSClientConfig:     &tls.Config{RootCAs: o.RootCAs},
	}
	c := &Client{
		url:     o.URL,
		http:    &http.Client{Transport: transport, Timeout: replyTimeout, CheckRedirect: refuseRedirect},
		explain: o.Explain,
	}
	if c.explain == nil {
		c.explain = func(err error) error { return err }
	}
	c.setHeaders = func(request *http.Request) {
		request.Header.Set("Content-Type", "application/json")
		if name, password, isBasic := strings.Cut(o.Token, ":"); isBasic {
			request.SetBasicAuth(name, password)
		} else if o.Token != "" {
			request.Header.Set("Authorization", "Bearer "+o.Token)
		}
	}
	return c
}

// refuseRedirect keeps a client from following redirects. One could carry credentials elsewhere, or turn a POST
// into a GET whose reply would look like success.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Close closes the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// pathOf escapes each part, so that a name stays one segment of the path.
func pathOf(parts ...string) string {
	var path strings.Builder
	for _, part := range parts {
		// An empty segment would be trimmed away, and leave the path of another route.
		path.WriteString("/" + url.PathEscape(cmp.Or(part, " ")))
	}
	return path.String()
}

func get[Reply any](ctx context.Context, c *Client, path string) (Reply, error) {
	return call[Reply](ctx, c, http.MethodGet, path, nil)
}

// call makes a request and decodes its reply.
func call[Reply any](ctx context.Context, c *Client, method, path string, body any) (Reply, error) {
	var reply Reply
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return reply, c.explain(&BadBodyError{URL: c.url, Err: err})
	}
	return reply, nil
}

// do makes a request whose reply is not needed. That reply must still be JSON or empty, as a worker's is.
func (c *Client) do(ctx context.Context, method, path string, body any) error {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil && !errors.Is(err, io.EOF) {
		return c.explain(&BadBodyError{URL: c.url, Err: err})
	}
	return nil
}

// send sends body as JSON, unless it is nil. It returns a response only if that is a success.
func (c *Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	c.setHeaders(request)
	response, err := c.http.Do(request)
	if err != nil {
		// Unwrapping drops the method and the whole URL, which net/http puts in front of the cause.
		return nil, c.explain(&NoAnswerError{URL: c.url, Err: errors.Unwrap(err)})
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	httpErr := &api.HTTPError{}
	if json.NewDecoder(response.Body).Decode(httpErr) != nil || httpErr.Code != response.StatusCode {
		return nil, c.explain(&NotWorkerError{URL: c.url, Code: response.StatusCode, Status: response.Status})
	}
	return nil, c.explain(httpErr)
}
