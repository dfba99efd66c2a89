package formattest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// NewRegistry starts a schema registry in which the schemas are versions of t-value, with the ids 1, 2 and so on.
func NewRegistry(t testing.TB, kind sr.SchemaType, schemas ...string) *srfake.Registry {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	for i, text := range schemas {
		registry.SeedSchema("t-value", i+1, i+1, sr.Schema{Schema: text, Type: kind})
	}
	return registry
}
