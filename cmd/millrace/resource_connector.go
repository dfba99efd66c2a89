package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/worker"
)

// A thorough check reads sampleSize records, and lists up to sampleErrors bad ones.
const sampleSize, sampleErrors = 100, 5

// connectorFile has the shape of the body of Kafka Connect's POST /connectors.
type connectorFile struct {
	Name string `json:"name" yaml:"name"`
	// InitialState applies only to a connector that does not exist yet.
	InitialState string            `json:"initial_state,omitempty" yaml:"initial_state,omitempty"`
	Config       map[string]string `json:"config" yaml:"config"`
}

// readConnector takes that shape, the reply of GET /connectors/NAME, or a config alone.
func readConnector(document *yaml.Node) (resource, error) {
	body := take(document, "config")
	if body != nil {
		take(document, "tasks")
		take(document, "type")
	}
	top, err := connectors.Flatten(document)
	if err != nil {
		return nil, err
	}
	f := &connectorFile{Name: strings.TrimSpace(top["name"]), InitialState: strings.ToUpper(top["initial_state"]), Config: top}
	delete(top, "name")
	delete(top, "initial_state")
	if body != nil {
		if len(top) > 0 {
			return nil, fmt.Errorf("line %d: move %s under config", document.Line, slices.Min(slices.Collect(maps.Keys(top))))
		}
		if f.Config, err = connectors.Flatten(body); err != nil {
			return nil, err
		}
	}
	switch f.Name = cmp.Or(f.Name, f.Config["name"]); {
	case f.Name == "" || strings.Contains(f.Name, "/"):
		return nil, fmt.Errorf("line %d: give the connector a name, without slashes", document.Line)
	case f.Name != cmp.Or(f.Config["name"], f.Name):
		return nil, fmt.Errorf("line %d: the connector is named both %s and %s; keep one", document.Line, f.Name, f.Config["name"])
	case !slices.Contains([]worker.State{"", worker.Running, worker.Paused, worker.Stopped}, worker.State(f.InitialState)):
		return nil, fmt.Errorf("line %d: initial_state is not RUNNING, PAUSED or STOPPED", document.Line)
	}
	f.Config["name"] = f.Name
	return f, nil
}

// listConnectors keeps a paused connector paused. A stopped one will run, since a stop is how a move begins.
func listConnectors(ctx context.Context, c *client) (files []resource, err error) {
	all, err := c.connectors(ctx)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := &connectorFile{Name: name, Config: all[name].Info.Config}
		delete(f.Config, "name")
		if all[name].Status.Connector.State == worker.Paused {
			f.InitialState = string(worker.Paused)
		}
		files = append(files, f)
	}
	return files, err
}

func (f *connectorFile) name() string { return f.Name }

func (f *connectorFile) check(ctx context.Context, c *client, thorough bool) (worker.Verdict, error) {
	verdict, err := call[worker.Verdict](ctx, c, http.MethodPost, pathOf("connectors", f.Name, "config", "check"), f.Config)
	if err != nil || !thorough || len(verdict.Problems) > 0 {
		return verdict, err
	}
	sample, err := c.preview(ctx, f.Config, sampleSize)
	if err != nil {
		return verdict, err
	}
	c.note("%s: %s", f.Name, summary(sample))
	for _, problem := range sample.Problems {
		verdict.Problems = append(verdict.Problems, connectors.Problem{Key: "sample", Message: problem})
	}
	// Some bad records are what errors.tolerance is for; nothing but bad records is a wrong config.
	if !strings.EqualFold(strings.TrimSpace(f.Config["errors.tolerance"]), "all") || len(sample.Rows) == 0 {
		for _, e := range sample.Errors[:min(len(sample.Errors), sampleErrors)] {
			verdict.Problems = append(verdict.Problems, connectors.Problem{Key: "sample", Message: describeError(e)})
		}
	}
	return verdict, nil
}

func (f *connectorFile) store(ctx context.Context, c *client, exists bool) error {
	if exists {
		return c.order(ctx, http.MethodPut, pathOf("connectors", f.Name, "config"), f.Config)
	}
	return c.order(ctx, http.MethodPost, "/connectors", f)
}
