package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
)

// apicurioPath ends the address of either API of Apicurio Registry.
var apicurioPath = regexp.MustCompile(`/apis/(ccompat|registry)/v\d+$`)

// coreURLs returns the addresses of Apicurio's own API, or nil for another registry. Its
// Confluent-compatible API cannot be used, because it reads a global id as a content id.
func coreURLs(urls []string) (core []string) {
	for _, address := range urls {
		match := apicurioPath.FindStringSubmatch(address)
		if match == nil {
			return nil
		}
		if match[1] == "ccompat" {
			address = strings.TrimSuffix(address, match[0]) + "/apis/registry/v2"
		}
		core = append(core, address)
	}
	return core
}

// anyMediaType removes the request for Confluent's media type, which Apicurio's own API does not serve.
type anyMediaType struct{ http.RoundTripper }

func (a anyMediaType) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "*/*")
	request.Header.Del("Content-Type")
	return a.RoundTripper.RoundTrip(request)
}

// artifact is one version of a schema.
type artifact struct {
	Group   string `json:"groupId"`
	ID      string `json:"artifactId"`
	Version string `json:"version"`
}

// noSuchArtifact distinguishes Apicurio's own answer from the 404 of a wrong path or of another server.
func noSuchArtifact(err error) bool {
	reply, ok := errors.AsType[*sr.ResponseError](err)
	var body struct{ Name string }
	return ok && reply.StatusCode == http.StatusNotFound && json.Unmarshal(reply.Raw, &body) == nil &&
		strings.HasSuffix(body.Name, "NotFoundException") && body.Name != "NotFoundException"
}

// fetchApicurio queries Apicurio's own API.
func (c *client) fetchApicurio(ctx context.Context, id ID) (*registered, error) {
	path := "/ids/globalIds/" + id.String()
	if id.kind == apicurioContentID {
		path = "/ids/contentIds/" + id.String()
	}
	var text []byte
	err := retryIfMissing(ctx, noSuchArtifact, func() error { return c.core.Do(ctx, http.MethodGet, path, nil, &text) })
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case noSuchArtifact(err):
		return nil, unknownIDError{fmt.Errorf("%s has no schema %s", c.address, id)}
	case err != nil:
		return nil, c.classify("schema "+id.String(), err)
	}
	r := &registered{Source: Source{Text: string(text)}, kind: Protobuf}
	if json.Valid(text) {
		r.kind = Avro
	}
	links, err := c.artifactLinks(ctx, path)
	if err == nil {
		r.References, err = fetchReferences(ctx, links, c.artifactVersion)
	}
	return r, err
}

func (c *client) artifactLinks(ctx context.Context, path string) (links []link[artifact], err error) {
	var listed []struct {
		artifact
		Name string `json:"name"`
	}
	// Early releases have no references, and no such path.
	err = c.core.Do(ctx, http.MethodGet, path+"/references", nil, &listed)
	if err != nil && statusOf(err) != http.StatusNotFound {
		return nil, c.classify("a schema's references", err)
	}
	for _, ref := range listed {
		links = append(links, link[artifact]{ref.Name, ref.artifact})
	}
	return links, nil
}

func (c *client) artifactVersion(ctx context.Context, a artifact) (string, []link[artifact], error) {
	path := fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s",
		url.PathEscape(cmp.Or(a.Group, "default")), url.PathEscape(a.ID), url.PathEscape(a.Version))
	what := fmt.Sprintf("version %.40q of artifact %.200q", a.Version, a.ID)
	var text []byte
	switch err := c.core.Do(ctx, http.MethodGet, path+c.contentPath, nil, &text); {
	case noSuchArtifact(err):
		return "", nil, fault.Skippablef("%s lacks %s, to which a schema refers; register it again", c.address, what)
	case err != nil:
		return "", nil, c.classify(what, err)
	}
	links, err := c.artifactLinks(ctx, path)
	return string(text), links, err
}
