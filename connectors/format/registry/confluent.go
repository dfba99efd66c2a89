package registry

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
)

// fetchConfluent asks a Confluent-compatible registry.
func (c *client) fetchConfluent(ctx context.Context, l lookup) (*registered, error) {
	var schema sr.SubjectSchema
	err := patiently(ctx, noSuchSchema, func() (err error) {
		schema, err = c.schemaOf(ctx, l)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case noSuchSchema(err):
		return nil, stray{fmt.Errorf("%s has no schema %s", c.address, l.id)}
	case err != nil:
		return nil, c.classify("schema "+l.id.String(), err)
	case schema.Schema.Schema == "":
		return nil, c.notRegistry("its reply holds no schema")
	}
	r := &registered{Source: Source{Text: schema.Schema.Schema}, kind: schema.Type}
	home, err := c.locate(ctx, l.id, schema, r)
	if err != nil {
		if err = c.classify("the subjects of schema "+l.id.String(), err); fault.KindOf(err) == fault.Transient {
			return nil, err
		}
	}
	r.References, err = gather(sr.WithParams(ctx, sr.ShowDeleted), qualified(schema.References, home), c.subjectVersion)
	return r, err
}

// schemaOf names the topic's subject, because each context of a registry has ids of its own. A schema
// may also go by the name of its record, and then some registries find it only without a subject.
// The result has a Subject only if it was found by that.
func (c *client) schemaOf(ctx context.Context, l lookup) (schema sr.SubjectSchema, err error) {
	if l.id.kind == confluentGUID {
		return c.api.SchemaByGUID(ctx, l.id.String())
	}
	path := "/schemas/ids/" + l.id.String()
	schema.Subject = l.subject // unless the reply has it with its context
	err = c.api.Do(sr.WithParams(ctx, sr.Subject(l.subject)), http.MethodGet, path, nil, &schema)
	if status := statusOf(err); status == http.StatusNotFound || status == http.StatusForbidden || status == http.StatusBadRequest {
		schema.Subject = ""
		err = c.api.Do(ctx, http.MethodGet, path, nil, &schema)
	}
	return schema, err
}

// locate notes a schema's subjects, and returns the context that it is in.
func (c *client) locate(ctx context.Context, id ID, schema sr.SubjectSchema, r *registered) (home string, err error) {
	home = contextOf(schema.Subject)
	if id.kind == confluentGUID {
		if home != "" || len(schema.References) == 0 {
			return home, nil
		}
		places, err := c.api.SchemaIDsByGUID(ctx, id.String())
		if len(places) > 0 && strings.Trim(places[0].Context, ".:") != "" {
			home = ":." + strings.Trim(places[0].Context, ".:") + ":"
		}
		return home, err
	}
	usages, err := c.api.SchemaVersionsByID(sr.WithParams(ctx, sr.Subject(schema.Subject)), int(id.number))
	for _, usage := range usages {
		r.subjects = append(r.subjects, usage.Subject)
	}
	if home == "" && len(usages) > 0 {
		home = contextOf(usages[0].Subject)
	}
	return home, err
}

// contextOf returns the start of a subject such as :.staging:orders-value, or nothing for the default context.
func contextOf(subject string) string {
	if rest, ok := strings.CutPrefix(subject, ":."); ok {
		if name, _, ok := strings.Cut(rest, ":"); ok && name != "" {
			return ":." + name + ":"
		}
	}
	return ""
}

// qualified puts the references that name no context into that of the schema which has them.
func qualified(references []sr.SchemaReference, home string) (links []link[sr.SubjectVersion]) {
	for _, ref := range references {
		if !strings.HasPrefix(ref.Subject, ":.") {
			ref.Subject = home + ref.Subject
		}
		links = append(links, link[sr.SubjectVersion]{ref.Name, sr.SubjectVersion{Subject: ref.Subject, Version: ref.Version}})
	}
	return links
}

func (c *client) subjectVersion(ctx context.Context, at sr.SubjectVersion) (string, []link[sr.SubjectVersion], error) {
	schema, err := c.api.SchemaByVersion(ctx, at.Subject, at.Version)
	if err != nil {
		return "", nil, c.classify(fmt.Sprintf("version %d of subject %.200q", at.Version, at.Subject), err)
	}
	return schema.Schema.Schema, qualified(schema.References, contextOf(at.Subject)), nil
}
