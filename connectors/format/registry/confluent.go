package registry

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
)

// fetchConfluent queries a Confluent-compatible registry.
func (c *client) fetchConfluent(ctx context.Context, l lookup) (*registered, error) {
	var schema sr.SubjectSchema
	err := retryIfMissing(ctx, noSuchSchema, func() (err error) {
		schema, err = c.schemaOf(ctx, l)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case noSuchSchema(err):
		return nil, unknownIDError{fmt.Errorf("%s has no schema %s", c.address, l.id)}
	case err != nil:
		return nil, c.classify("schema "+l.id.String(), err)
	case schema.Schema.Schema == "":
		return nil, c.notRegistry("its reply holds no schema")
	}
	r := &registered{Source: Source{Text: schema.Schema.Schema}, kind: schema.Type}
	schemaContext, err := c.locate(ctx, l.id, schema, r)
	if err != nil {
		// The subjects only improve errors, so a registry that refuses to list them can still be used.
		err = c.classify("the subjects of schema "+l.id.String(), err)
		if fault.KindOf(err) == fault.Transient {
			return nil, err
		}
	}
	links := qualified(schema.References, schemaContext)
	r.References, err = fetchReferences(sr.WithParams(ctx, sr.ShowDeleted), links, c.subjectVersion)
	return r, err
}

// schemaOf passes the topic's subject, because each context of a registry has ids of its own. A schema
// may also go by the name of its record, and then some registries find it only without a subject.
// The result has a Subject only if it was found by that.
func (c *client) schemaOf(ctx context.Context, l lookup) (schema sr.SubjectSchema, err error) {
	if l.id.kind == confluentGUID {
		return c.api.SchemaByGUID(ctx, l.id.String())
	}
	path := "/schemas/ids/" + l.id.String()
	schema.Subject = l.subject // unless the reply has it with its context
	err = c.api.Do(sr.WithParams(ctx, sr.Subject(l.subject)), http.MethodGet, path, nil, &schema)
	switch statusOf(err) {
	case http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest:
		schema.Subject = ""
		err = c.api.Do(ctx, http.MethodGet, path, nil, &schema)
	}
	return schema, err
}

// locate notes a schema's subjects, and returns the context that it is in.
func (c *client) locate(ctx context.Context, id ID, schema sr.SubjectSchema, r *registered) (string, error) {
	schemaContext := contextOf(schema.Subject)
	if id.kind == confluentGUID {
		if schemaContext != "" || len(schema.References) == 0 {
			return schemaContext, nil
		}
		places, err := c.api.SchemaIDsByGUID(ctx, id.String())
		if len(places) > 0 && strings.Trim(places[0].Context, ".:") != "" {
			schemaContext = ":." + strings.Trim(places[0].Context, ".:") + ":"
		}
		return schemaContext, err
	}
	usages, err := c.api.SchemaVersionsByID(sr.WithParams(ctx, sr.Subject(schema.Subject)), int(id.number))
	for _, usage := range usages {
		r.subjects = append(r.subjects, usage.Subject)
	}
	if schemaContext == "" && len(usages) > 0 {
		schemaContext = contextOf(usages[0].Subject)
	}
	return schemaContext, err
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

// qualified puts the references that name no context into the context of the schema that has them.
func qualified(references []sr.SchemaReference, schemaContext string) (links []link[sr.SubjectVersion]) {
	for _, ref := range references {
		if !strings.HasPrefix(ref.Subject, ":.") {
			ref.Subject = schemaContext + ref.Subject
		}
		place := sr.SubjectVersion{Subject: ref.Subject, Version: ref.Version}
		links = append(links, link[sr.SubjectVersion]{name: ref.Name, place: place})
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
