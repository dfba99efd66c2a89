package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/worker/api"
)

const (
	// sampleSize is how many records a thorough check reads.
	sampleSize = 100
	// maxSampleErrors is how many bad ones among them it lists.
	maxSampleErrors = 5
)

// connectorFile has the shape of the body of Kafka Connect's POST /connectors.
type connectorFile struct {
	Name string `json:"name" yaml:"name"`
	// InitialState applies only to a connector that does not exist yet.
	InitialState string            `json:"initial_state,omitempty" yaml:"initial_state,omitempty"`
	Config       map[string]string `json:"config" yaml:"config"`
}

// readConnector accepts a connectorFile, the reply of GET /connectors/NAME, or a bare config.
func readConnector(document *yaml.Node) (resource, error) {
	body := removeKey(document, "config")
	if body != nil {
		removeKey(document, "tasks")
		removeKey(document, "type")
	}
	top, err := connectors.Flatten(document)
	if err != nil {
		return nil, err
	}
	f := &connectorFile{
		Name:         strings.TrimSpace(top["name"]),
		InitialState: strings.ToUpper(top["initial_state"]),
		Config:       top,
	}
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
	f.Name = cmp.Or(f.Name, f.Config["name"])
	switch {
	case f.Name == "" || strings.Contains(f.Name, "/"):
		return nil, fmt.Errorf("line %d: give the connector a name, without slashes", document.Line)
	case f.Name != cmp.Or(f.Config["name"], f.Name):
		return nil, fmt.Errorf("line %d: the connector is named both %s and %s; keep one",
			document.Line, f.Name, f.Config["name"])
	case !slices.Contains([]api.State{"", api.Running, api.Paused, api.Stopped}, api.State(f.InitialState)):
		return nil, fmt.Errorf("line %d: initial_state is not RUNNING, PAUSED or STOPPED", document.Line)
	}
	f.Config["name"] = f.Name
	return f, nil
}

// exportConnectors returns all connectors as files. A paused connector's file keeps it paused. A stopped one's does
// not, because a connector is stopped in order to move it, and should run in its new cluster.
func exportConnectors(ctx context.Context, c *invocation) (files []resource, err error) {
	all, err := c.worker.Connectors(ctx)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := &connectorFile{Name: name, Config: all[name].Info.Config}
		delete(f.Config, "name")
		if all[name].Status.Connector.State == api.Paused {
			f.InitialState = string(api.Paused)
		}
		files = append(files, f)
	}
	return files, err
}

func (f *connectorFile) name() string { return f.Name }

func (f *connectorFile) check(ctx context.Context, c *invocation, thorough bool) (api.ConfigDiff, error) {
	diff, err := c.worker.CheckConfig(ctx, f.Name, f.Config)
	if err != nil || !thorough || len(diff.Problems) > 0 {
		return diff, err
	}
	sample, err := c.worker.Preview(ctx, f.Config, sampleSize)
	if err != nil {
		return diff, err
	}
	c.note("%s: %s", f.Name, summarizePreview(sample))
	for _, problem := range sample.Problems {
		diff.Problems = append(diff.Problems, connectors.Problem{Key: "sample", Message: problem})
	}
	// With errors.tolerance=all some bad records are expected. If all are bad, the config is wrong anyway.
	toleratesErrors := strings.EqualFold(strings.TrimSpace(f.Config["errors.tolerance"]), "all")
	if !toleratesErrors || len(sample.Rows) == 0 {
		for _, e := range sample.Errors[:min(len(sample.Errors), maxSampleErrors)] {
			diff.Problems = append(diff.Problems, connectors.Problem{Key: "sample", Message: describeError(e)})
		}
	}
	return diff, nil
}

func (f *connectorFile) store(ctx context.Context, c *invocation, exists bool) error {
	if exists {
		return c.worker.PutConfig(ctx, f.Name, f.Config)
	}
	request := api.CreateRequest{Name: f.Name, Config: api.NewConfigBody(f.Config), InitialState: f.InitialState}
	return c.worker.Create(ctx, request)
}
