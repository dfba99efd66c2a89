// Package registry finds the schema of a message. It reads the framings in which messages name their schemas,
// fetches those from a Confluent-compatible registry or from Apicurio, and decides whether a message that does not
// match is a bad record or a sign of a wrong config.
package registry

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/retry"
)

const (
	requestTimeout = 10 * time.Second
	// replicaLag is the time that a replica of the registry gets to learn of a schema that is brand new.
	replicaLag = 500 * time.Millisecond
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
	// References are the schemas that it needs, in dependency order.
	References []Reference
}

// Reference is a schema that another one imports, or whose types it names.
type Reference struct{ Name, Text string }

// registered is what the registry holds under an id.
type registered struct {
	Source
	kind sr.SchemaType
	// subjects is empty if the registry does not list them.
	subjects []string
}

type client struct {
	api *sr.Client
	// core is set for Apicurio's own API. There, the path of an artifact's version and contentPath lead to its text.
	core        *sr.Client
	contentPath string
	// address names the registry in errors.
	address string
}

func newClient(o Options) (c *client, err error) {
	// Requests are rare, and without idle connections there is nothing to close.
	transport := limitedTransport{&http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   o.TLS,
		DisableKeepAlives: true,
	}}
	c = &client{address: "the schema registry at " + strings.Join(o.URLs, ", ")}
	if urls := coreURLs(o.URLs); urls != nil {
		if !strings.HasSuffix(urls[0], "/v2") {
			c.contentPath = "/content"
		}
		if c.core, err = newAPI(o, urls, anyMediaType{transport}); err != nil {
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

// limitedTransport cuts replies off at maxSchemaBytes.
type limitedTransport struct{ http.RoundTripper }

func (b limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaBytes)
	}
	return response, err
}

// lookup identifies a schema in a request. subject is empty for an id that needs none.
type lookup struct {
	id      ID
	subject string
}

// fetch returns an unknownIDError if the registry has no such id.
func (c *client) fetch(ctx context.Context, l lookup) (*registered, error) {
	if c.core != nil && (l.id.kind == apicurioGlobalID || l.id.kind == apicurioContentID) {
		return c.fetchApicurio(ctx, l.id)
	}
	return c.fetchConfluent(ctx, l)
}

// retryIfMissing repeats a request once if the schema is missing, since it may have been registered just now.
func retryIfMissing(ctx context.Context, isMissing func(error) bool, request func() error) error {
	if err := request(); !isMissing(err) {
		return err
	}
	if err := retry.Sleep(ctx, replicaLag); err != nil {
		return err
	}
	return request()
}
