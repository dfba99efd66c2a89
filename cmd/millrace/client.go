package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/connectors"
)

// replyTime is how long a worker may be silent before a command gives up on it, unless it is at long work.
const replyTime = 2 * time.Minute

// client calls a worker's API for one command, and prints what comes of it.
type client struct {
	url, token, ca string
	http           *http.Client
	output
}

// clientCommand gives a command the flags that all clients take, and runs it with a client.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, args []string) error) *cobra.Command {
	cmd.Flags().String("url", "http://127.0.0.1:8083", "any worker's address")
	cmd.Flags().String("token", "", "a login's token, or NAME:PASSWORD; better given as MILLRACE_TOKEN")
	cmd.Flags().String("ca", "", "PEM file of the certificates to trust for an https --url")
	cmd.Flags().Bool("json", false, "print JSON")
	allowVariables(cmd, "url", "token", "ca", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := newClient(cmd)
		if err != nil {
			return err
		}
		defer c.http.CloseIdleConnections()
		return run(cmd.Context(), c, args)
	}
	return cmd
}

func newClient(cmd *cobra.Command) (*client, error) {
	flag := func(name string) string { return strings.TrimSpace(cmd.Flag(name).Value.String()) }
	c := &client{url: flag("url"), token: flag("token"), ca: flag("ca")}
	c.output = output{out: cmd.OutOrStdout(), notes: &lockedWriter{to: cmd.ErrOrStderr()}, json: flag("json") == "true"}
	if !strings.Contains(c.url, "://") {
		scheme := "http://"
		if c.ca != "" {
			scheme = "https://"
		}
		c.url = scheme + c.url
	}
	address, err := url.Parse(c.url)
	if err != nil || address.Host == "" || address.RawQuery != "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, exitf(exitUsage, "--url is not an address such as http://127.0.0.1:8083")
	}
	if password, has := address.User.Password(); has && c.token == "" {
		c.token = address.User.Username() + ":" + password
	}
	address.User = nil
	c.url = strings.TrimRight(address.String(), "/")
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, TLSClientConfig: &tls.Config{},
	}
	// A redirect would turn a POST into a GET, and its answer would pass for success.
	c.http = &http.Client{Transport: transport, Timeout: replyTime, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if c.ca != "" {
		pem, err := os.ReadFile(c.ca)
		if err == nil {
			transport.TLSClientConfig.RootCAs, err = parseAuthorities(pem)
		}
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
	}
	return c, nil
}

func parseAuthorities(pem []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, cmp.Or(connectors.CheckText(pem), errors.New("the file holds no PEM certificate"))
	}
	return pool, nil
}

// pathOf escapes each part, so that a name stays one part of the path.
func pathOf(parts ...string) (path string) {
	for _, part := range parts {
		// An empty part would leave the path of another route.
		path += "/" + url.PathEscape(cmp.Or(part, " "))
	}
	return path
}

// refusal is a worker's error reply.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func isRefusal(err error, code int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Code == code
}

func get[T any](ctx context.Context, c *client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, nil)
}

// order makes a request whose reply says nothing more than that it was taken.
func (c *client) order(ctx context.Context, method, path string, body any) error {
	_, err := call[json.RawMessage](ctx, c, method, path, body)
	return err
}

// call sends body as JSON, unless it is nil, and decodes the reply if there is one.
func call[T any](ctx context.Context, c *client, method, path string, body any) (reply T, err error) {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil && (!errors.Is(err, io.EOF) || method == http.MethodGet) {
		return reply, exitf(exitUnavailable, "the reply from %s is cut short or not a worker's (%w); check --url", c.url, err)
	}
	return reply, nil
}

// send returns a response only if it is a success.
func (c *client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, &payload)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if name, password, basic := strings.Cut(c.token, ":"); basic {
		request.SetBasicAuth(name, password)
	} else if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w; give its authority with --ca, and a name that it carries in --url", errors.Unwrap(err))
	} else if err != nil {
		return nil, exitf(exitUnavailable, "no answer from %s (%w); start `millrace worker`, or name one with --url", c.url, errors.Unwrap(err))
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	r := &refusal{}
	switch {
	case json.NewDecoder(response.Body).Decode(r) != nil || r.Code != response.StatusCode:
		return nil, exitf(exitUnavailable, "%s answers %s, and not as a worker does; check --url, and http or https", c.url, response.Status)
	case r.Code == http.StatusUnauthorized:
		r.Message = "the worker wants a valid login; give its token in MILLRACE_TOKEN or --token"
	case r.Code == http.StatusServiceUnavailable:
		return nil, exitError{exitUnavailable, r}
	}
	return nil, r
}
