package connectors

import (
	"slices"
	"testing"
)

func TestMappingKeys(t *testing.T) {
	config := map[string]string{
		"name": "n", "topics": "t", "kafka.brokers": "localhost:9092", "clickhouse.url": "http://localhost:8123",
		"column.a.b.from": "$.x", "column.format.from": "key", "column.at.format": "epoch-ms", "filter": "x > 1",
		"fields.unknown": "reject", "table.create": "true", "table.evolve": "true",
	}
	c, problems := Environment{}.Parse(config)
	o := c.Mapping
	if len(problems) > 0 || o.From["a.b"] != "$.x" || o.From["format"] != "key" || o.Layout["at"] != "epoch-ms" ||
		o.Filter != "x > 1" || !o.RejectUnknown || !o.Create || !o.Evolve {
		t.Fatalf("got %+v, %v", o, problems)
	}

	config["column.a.b.from"], config["column.at.format"], config["filter"] = "x", "DD/MM/YYYY", "x >"
	_, problems = Environment{}.Parse(config)
	var keys []string
	for _, p := range problems {
		keys = append(keys, p.Key)
	}
	if !slices.Equal(keys, []string{"column.a.b.from", "column.at.format", "filter"}) {
		t.Errorf("got %v", problems)
	}
}
