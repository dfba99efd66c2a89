// Package registry reads schemas from a Confluent-compatible schema registry, and messages in its framing.
package registry

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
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
	// address names the registry in errors.
	address string
}

func newClient(o Options) (*client, error) {
	// Requests are rare, and without idle connections there is nothing to close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, DisableKeepAlives: true}
	options := []sr.ClientOpt{sr.URLs(o.URLs...), sr.UserAgent("millrace"), sr.HTTPClient(&http.Client{
		Transport: bounded{transport}, Timeout: requestTimeout,
		// A redirect could carry the login to an address that the config does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	if o.Token != "" {
		options = append(options, sr.BearerToken(o.Token))
	} else if o.User != "" {
		options = append(options, sr.BasicAuth(o.User, o.Password))
	}
	api, err := sr.NewClient(options...)
	return &client{api, "the schema registry at " + strings.Join(o.URLs, ", ")}, err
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

// fetch returns a stray error if the registry has no such id.
func (c *client) fetch(ctx context.Context, id int) (*registered, error) {
	schema, err := c.api.SchemaByID(ctx, id)
	if noSuchSchema(err) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(catchUp):
		}
		schema, err = c.api.SchemaByID(ctx, id)
	}
	switch {
	case noSuchSchema(err):
		return nil, stray{fmt.Errorf("%s has no schema %d", c.address, id)}
	case err != nil:
		return nil, c.classify(fmt.Sprintf("schema %d", id), err)
	case schema.Schema == "":
		return nil, c.notRegistry("its reply holds no schema")
	}
	r := &registered{Source: Source{Text: schema.Schema}, kind: schema.Type}
	walk := references{client: c, seen: map[sr.SchemaReference]bool{}}
	if err := walk.add(sr.WithParams(ctx, sr.ShowDeleted), schema.References); err != nil {
		return nil, err
	}
	r.References = walk.found
	usages, err := c.api.SchemaVersionsByID(ctx, id)
	if err != nil {
		if err = c.classify(fmt.Sprintf("the subjects of schema %d", id), err); fault.KindOf(err) == fault.Passing {
			return nil, err
		}
	}
	for _, usage := range usages {
		r.subjects = append(r.subjects, usage.Subject)
	}
	return r, nil
}

// references gathers the schemas that one needs.
type references struct {
	*client
	seen  map[sr.SchemaReference]bool
	found []Reference
	bytes int
}

func (w *references) add(ctx context.Context, list []sr.SchemaReference) error {
	for _, ref := range list {
		if w.seen[ref] {
			continue
		}
		w.seen[ref] = true
		schema, err := w.api.SchemaByVersion(ctx, ref.Subject, ref.Version)
		if err != nil {
			return w.classify(fmt.Sprintf("version %d of subject %.200q", ref.Version, ref.Subject), err)
		}
		if w.bytes += len(schema.Schema.Schema); w.bytes > maxSchemaBytes || len(w.seen) > maxReferences {
			return fault.Skippablef("a schema refers to more than %d others, or %d MiB of them; register a smaller one",
				maxReferences, maxSchemaBytes>>20)
		}
		if err := w.add(ctx, schema.References); err != nil {
			return err
		}
		if !slices.ContainsFunc(w.found, func(r Reference) bool { return r.Name == ref.Name }) {
			w.found = append(w.found, Reference{ref.Name, schema.Schema.Schema})
		}
	}
	return nil
}
