package main

import (
	"maps"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/bench/workload"
)

const registryKey = "schema.registry.url"

// withRegistry starts a schema registry if the workload needs one, and adds the address to the workload's config.
func withRegistry(w workload.Workload) (_ workload.Workload, stop func()) {
	if w.Schema == "" {
		return w, func() {}
	}
	registry := srfake.New()
	registry.SeedSchema(w.Name+"-value", 1, 1, sr.Schema{Schema: w.Schema})
	w.Config = maps.Clone(w.Config)
	w.Config[registryKey] = registry.URL()
	return w, registry.Close
}

// registrySetting points the Kafka engine at the same registry.
func registrySetting(w workload.Workload) string {
	if w.Schema == "" {
		return ""
	}
	return ", format_avro_schema_registry_url = '" + w.Config[registryKey] + "'"
}
