package registry

import (
	"context"
	"slices"

	"millrace/connectors/fault"
)

// link is a reference as a registry lists it: a name, and the place of the schema.
type link[P comparable] struct {
	name  string
	place P
}

// references gathers the schemas that one needs.
type references[P comparable] struct {
	// read returns the text of a schema and its own references.
	read  func(context.Context, P) (string, []link[P], error)
	seen  map[link[P]]bool
	found []Reference
	bytes int
}

func gather[P comparable](ctx context.Context, links []link[P], read func(context.Context, P) (string, []link[P], error)) ([]Reference, error) {
	walk := references[P]{read: read, seen: map[link[P]]bool{}}
	err := walk.add(ctx, links)
	return walk.found, err
}

func (w *references[P]) add(ctx context.Context, links []link[P]) error {
	for _, l := range links {
		if w.seen[l] {
			continue
		}
		w.seen[l] = true
		text, further, err := w.read(ctx, l.place)
		if err != nil {
			return err
		}
		if w.bytes += len(text); w.bytes > maxSchemaBytes || len(w.seen) > maxReferences {
			return fault.Skippablef("a schema refers to more than %d others, or %d MiB of them; register a smaller one",
				maxReferences, maxSchemaBytes>>20)
		}
		if err := w.add(ctx, further); err != nil {
			return err
		}
		if !slices.ContainsFunc(w.found, func(r Reference) bool { return r.Name == l.name }) {
			w.found = append(w.found, Reference{l.name, text})
		}
	}
	return nil
}
