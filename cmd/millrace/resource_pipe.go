package main

import (
	"context"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/worker/api"
	"millrace/worker/pipes"
)

// pipeFile is a pipe as a file holds it: its definition, and its kind.
type pipeFile struct {
	Kind      string             `json:"kind,omitempty" yaml:"kind"`
	Name      string             `json:"name" yaml:"name"`
	Connector string             `json:"connector" yaml:"connector"`
	SQL       string             `json:"sql" yaml:"sql"`
	Defaults  map[string]*string `json:"defaults,omitempty" yaml:"defaults,omitempty"`
	User      string             `json:"user,omitempty" yaml:"user,omitempty"`
	Password  string             `json:"password,omitempty" yaml:"password,omitempty"`

	// config is the config of the pipe's connector, if that is applied along with the pipe.
	config map[string]string
}

func readPipe(document *yaml.Node) (resource, error) {
	f := &pipeFile{}
	if user := removeKey(document, "user"); user != nil {
		if user.Decode(&f.User) != nil || f.User == "" {
			return nil, fmt.Errorf("line %d: name the user, or leave the key out to use the connector's login", user.Line)
		}
	}
	if defaults := removeKey(document, "defaults"); defaults != nil {
		if err := f.readDefaults(defaults); err != nil {
			return nil, fmt.Errorf("line %d: write each default once, with its value, such as `limit: 10`", defaults.Line)
		}
	}
	texts, err := connectors.Flatten(document)
	if err != nil {
		return nil, err
	}
	fields := map[string]*string{"name": &f.Name, "connector": &f.Connector, "sql": &f.SQL, "password": &f.Password}
	for key, text := range texts {
		if fields[key] == nil {
			return nil, fmt.Errorf("line %d: a pipe has name, connector, sql, defaults, user and password, and no %s",
				document.Line, key)
		}
		*fields[key] = text
	}
	if f.Name == "" {
		return nil, fmt.Errorf("line %d: give the pipe a name", document.Line)
	}
	return f, nil
}

// readDefaults keeps each value's text, so 007 stays 007. A list becomes an array in JSON.
func (f *pipeFile) readDefaults(node *yaml.Node) error {
	var values map[string]yaml.Node
	if err := node.Decode(&values); err != nil {
		return err
	}
	f.Defaults = map[string]*string{}
	for name, value := range values {
		var text *string
		if value.Decode(&text) != nil {
			items := []*string{}
			if err := value.Decode(&items); err != nil {
				return err
			}
			list, _ := json.Marshal(items)
			text = new(string(list))
		}
		f.Defaults[name] = text
	}
	return nil
}

// linkPipes gives each pipe its connector's new config, so that it is checked against that and not the stored one.
// The entries must have the connectors first.
func linkPipes(entries []entry) {
	configs := map[string]map[string]string{}
	for _, e := range entries {
		switch r := e.resource.(type) {
		case *connectorFile:
			configs[r.Name] = r.Config
		case *pipeFile:
			r.config = configs[r.Connector]
		}
	}
}

func exportPipes(ctx context.Context, c *invocation) (files []resource, err error) {
	definitions, err := c.worker.Pipes(ctx)
	for _, d := range definitions {
		files = append(files, &pipeFile{
			Kind:      "pipe",
			Name:      d.Name,
			Connector: d.Connector,
			SQL:       d.SQL,
			Defaults:  d.Defaults,
			User:      d.User,
			Password:  d.Password,
		})
	}
	return files, err
}

func (f *pipeFile) definition() pipes.Definition {
	return pipes.Definition{
		Name:      f.Name,
		Connector: f.Connector,
		SQL:       f.SQL,
		Defaults:  f.Defaults,
		User:      f.User,
		Password:  f.Password,
	}
}

func (f *pipeFile) name() string { return f.Name }

func (f *pipeFile) check(ctx context.Context, c *invocation, _ bool) (api.ConfigDiff, error) {
	return c.worker.CheckPipe(ctx, f.definition(), f.config)
}

func (f *pipeFile) store(ctx context.Context, c *invocation, _ bool) error {
	return c.worker.PutPipe(ctx, f.definition())
}
