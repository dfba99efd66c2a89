package pipes

import (
	"context"
	"maps"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
)

// Put checks a pipe against its ClickHouse and stores it.
func (ps *Pipes) Put(ctx context.Context, d Definition) (stored Definition, created bool, err error) {
	state, err := ps.worker.Cluster().Sync(ctx)
	if err != nil {
		return stored, false, err
	}
	pipe, invalid := ps.validate(ctx, d, state.Pipes[d.Name], state.Connectors[d.Connector].Config)
	if invalid != nil {
		return stored, false, api.Errorf(api.Invalid, "%v", invalid)
	}
	created, err = ps.worker.Cluster().PutPipe(ctx, d.Name, pipe)
	ps.catchUp(ctx)
	return definitionOf(d.Name, pipe), created, err
}

// Delete deletes a pipe.
func (ps *Pipes) Delete(ctx context.Context, name string) error {
	found, err := ps.worker.Cluster().DeletePipe(ctx, name)
	if err == nil && !found {
		return noPipe(name)
	}
	ps.catchUp(ctx)
	return err
}

// catchUp waits until this worker has seen its own write, so that the caller's next query uses it.
// The write stands even if the wait fails.
func (ps *Pipes) catchUp(ctx context.Context) { _, _ = ps.worker.State(ctx) }

// Check says what Put would do, and changes nothing. config is the config that the pipe's connector
// will have by then, or nil for the stored one.
func (ps *Pipes) Check(ctx context.Context, d Definition, config map[string]string) (api.ConfigDiff, error) {
	state, err := ps.worker.State(ctx)
	if !state.Known() {
		return api.ConfigDiff{}, err
	}
	storedConfig := state.Connectors[d.Connector].Config
	if config == nil {
		config = connectors.Hide(storedConfig)
	}
	config, problems := connectors.Unhide(config, storedConfig)

	old, exists := state.Pipes[d.Name]
	pipe := d.record()
	var invalid *fieldError
	if len(problems) > 0 {
		invalid = fieldErrorf("connector", "%v", problems)
	} else {
		pipe, invalid = ps.validate(ctx, d, old, config)
	}
	diff := api.ConfigDiff{
		Exists:   exists,
		Changes:  api.DiffKeys(keysOf(old), keysOf(pipe), hidePassword),
		Problems: connectors.Problems{},
	}
	if invalid != nil {
		diff.Problems = append(diff.Problems, connectors.Problem{Key: invalid.field, Message: invalid.message})
	}
	return diff, nil
}

// keysOf flattens a pipe so that it can be compared like a config. The same password for another
// address counts as a change.
func keysOf(pipe coordinator.Pipe) map[string]string {
	keys := map[string]string{
		"connector": pipe.Connector,
		"sql":       pipe.SQL,
		"user":      pipe.User,
		"password":  pipe.Password + pipe.SentTo,
	}
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	for name, value := range pipe.Defaults {
		text := "NULL, not text"
		if value != nil {
			text = *value
		}
		keys["defaults."+name] = text
	}
	return keys
}

func hidePassword(keys map[string]string) map[string]string {
	hidden := maps.Clone(keys)
	if password, ok := keys["password"]; ok {
		hidden["password"] = connectors.HideSecret(password)
	}
	return hidden
}
