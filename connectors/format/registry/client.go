// Package registry reads schemas from a Confluent-compatible registry or from Apicurio, and tells the framings of messages apart.
package registry

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	requestTimeout = 10 * time.Second
	// catchUp is the time that a replica of the registry gets to learn of a schema that is brand new.
	catchUp = 500 * time.Millisecond
	// maxSchemaBytes bounds one reply, and a schema with all that it refers to.
	maxSchemaBytes = 16 << 20
	maxReferences  = 1000
)

// Options say where the registry is. An address may end in a path.
type Options struct {
	URLs                  []string
	User, Password, Token string
	TLS                   *tls.Config
}

// Source is the text of a schema.
type Source struct {
	Text string
	// References are the schemas that it needs, each after those that it needs itself.
	References []Reference
}

// Reference is a schema that another one imports, or whose types it names.
type Reference struct{ Name, Text string }

// registered is what the registry holds under an id.
type registered struct {
	Source
	kind sr.SchemaType
	// subjects is empty if the registry does not tell.
	subjects []string
}

type client struct {
	api *sr.Client
	// core is set for Apicurio's own API, in which contentPath follows that of an artifact's version.
	core        *sr.Client
	contentPath string
	// address names the registry in errors.
	address string
}

func newClient(o Options) (c *client, err error) {
	// Requests are rare, and without idle connections there is nothing to close.
	transport := bounded{&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, DisableKeepAlives: true}}
	c = &client{address: "the schema registry at " + strings.Join(o.URLs, ", ")}
	if urls := coreURLs(o.URLs); urls != nil {
		if !strings.HasSuffix(urls[0], "/v2") {
			c.contentPath = "/content"
		}
		if c.core, err = newAPI(o, urls, anyReply{transport}); err != nil {
			return nil, err
		}
	}
	c.api, err = newAPI(o, o.URLs, transport)
	return c, err
}

func newAPI(o Options, urls []string, transport http.RoundTripper) (*sr.Client, error) {
	options := []sr.ClientOpt{sr.URLs(urls...), sr.UserAgent("millrace"), sr.HTTPClient(&http.Client{
		Transport: transport, Timeout: requestTimeout,
		// A redirect could carry the login to an address that the config does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	if o.Token != "" {
		options = append(options, sr.BearerToken(o.Token))
	} else if o.User != "" {
		options = append(options, sr.BasicAuth(o.User, o.Password))
	}
	return sr.NewClient(options...)
}

// bounded cuts replies off at maxSchemaBytes.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaBytes)
	}
	return response, err
}

// lookup is what a schema is asked for by. subject is empty for an id that needs none.
type lookup struct {
	id      ID
	subject string
}

// fetch returns a stray error if the registry has no such id.
func (c *client) fetch(ctx context.Context, l lookup) (*registered, error) {
	if c.core != nil && (l.id.kind == apicurioGlobalID || l.id.kind == apicurioContentID) {
		return c.fetchApicurio(ctx, l.id)
	}
	return c.fetchConfluent(ctx, l)
}

// patiently asks again for a schema that is missing, since it may be brand new.
func patiently(ctx context.Context, missing func(error) bool, ask func() error) error {
	if err := ask(); !missing(err) {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(catchUp):
	}
	return ask()
}
