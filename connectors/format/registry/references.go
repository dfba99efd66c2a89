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

// readSchema returns the text of the schema at a place, and its own references.
type readSchema[P comparable] func(context.Context, P) (string, []link[P], error)

// references collects the schemas that one needs.
type references[P comparable] struct {
	read  readSchema[P]
	seen  map[link[P]]bool
	found []Reference
	bytes int
}

// fetchReferences returns the schemas that the given links lead to, directly or not, in dependency order.
func fetchReferences[P comparable](ctx context.Context, links []link[P], read readSchema[P]) ([]Reference, error) {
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
		w.bytes += len(text)
		if w.bytes > maxSchemaBytes || len(w.seen) > maxReferences {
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
