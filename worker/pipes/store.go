package pipes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/worker"
	"millrace/worker/api"
)

const maxSQLBytes = 64 << 10

// pipeName has no dot, which would start the extension.
var pipeName = regexp.MustCompile(`^[\w-]{1,100}$`)

// Put checks a pipe against its ClickHouse and stores it.
func (ps *Pipes) Put(ctx context.Context, d Definition) (stored Definition, created bool, err error) {
	state, err := ps.worker.Cluster().Sync(ctx)
	if err != nil {
		return stored, false, err
	}
	pipe, err := ps.prepare(ctx, state, d, state.Connectors[d.Connector].Config)
	if err != nil {
		return stored, false, api.Errorf(api.Invalid, "%v", err)
	}
	created, err = ps.worker.Cluster().PutPipe(ctx, d.Name, pipe)
	_, _ = ps.worker.State(ctx) // so that this worker's next query sees it
	return shown(d.Name, pipe), created, err
}

// Check says what Put would do, and changes nothing. A config, unless nil, is that which the
// connector will have by then.
func (ps *Pipes) Check(ctx context.Context, d Definition, config map[string]string) (worker.Verdict, error) {
	state, err := ps.worker.State(ctx)
	if !state.Known() {
		return worker.Verdict{}, err
	}
	if config == nil {
		config = connectors.Hide(state.Connectors[d.Connector].Config)
	}
	old, exists := state.Pipes[d.Name]
	verdict := worker.Verdict{Exists: exists, Problems: connectors.Problems{}}
	config, problems := connectors.Unhide(config, state.Connectors[d.Connector].Config)
	pipe, err := d.record(), problems.Err()
	if err != nil {
		err = fmt.Errorf("connector: %w", err)
	} else {
		pipe, err = ps.prepare(ctx, state, d, config)
	}
	if err != nil {
		key, message, _ := strings.Cut(err.Error(), ": ")
		verdict.Problems = append(verdict.Problems, connectors.Problem{Key: key, Message: message})
	}
	verdict.Changes = worker.Changes(keysOf(old), keysOf(pipe), func(keys map[string]string) map[string]string {
		hidden := maps.Clone(keys)
		if password, has := keys["password"]; has {
			hidden["password"] = connectors.HideSecret(password)
		}
		return hidden
	})
	return verdict, nil
}

// keysOf is a pipe for comparing. A password for another address is another password.
func keysOf(pipe coordinator.Pipe) map[string]string {
	keys := map[string]string{"connector": pipe.Connector, "sql": pipe.SQL, "user": pipe.User, "password": pipe.Password + pipe.SentTo}
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	for name, value := range pipe.Defaults {
		if keys["defaults."+name] = "NULL, not text"; value != nil {
			keys["defaults."+name] = *value
		}
	}
	return keys
}

func (d Definition) record() coordinator.Pipe {
	return coordinator.Pipe{Connector: d.Connector, SQL: d.SQL, Defaults: d.Defaults, User: d.User, Password: d.Password}
}

// prepare returns the record to store, as far as it got. Each error starts with its field.
func (ps *Pipes) prepare(ctx context.Context, state *coordinator.State, d Definition, connector map[string]string) (coordinator.Pipe, error) {
	pipe := d.record()
	config, problems := ps.worker.Environment.Parse(connector)
	switch {
	case !pipeName.MatchString(d.Name):
		return pipe, errors.New("name: use up to 100 letters, digits, dashes and underscores")
	case d.Connector == "":
		return pipe, errors.New("connector: name the connector whose ClickHouse runs the query")
	case len(connector) == 0:
		return pipe, fmt.Errorf("connector: %s does not exist; create it, or name another", d.Connector)
	case len(problems) > 0:
		return pipe, fmt.Errorf("connector: %w", problems)
	case len(d.SQL) > maxSQLBytes:
		return pipe, fmt.Errorf("sql: it is over the limit of %d KiB; move some of it into a view", maxSQLBytes>>10)
	case d.User == "" && d.Password != "":
		return pipe, errors.New("password: give the user that it belongs to")
	}
	// A password does not follow its pipe to another address, where whoever chose that would learn it.
	if connectors.HideSecret(d.Password) == connectors.Hidden {
		pipe.SentTo = addressOf(config)
	}
	switch old := state.Pipes[d.Name]; {
	case d.Password != connectors.Hidden:
	case old.SentTo == "":
		return pipe, fmt.Errorf("password: %s stands for no stored secret here; give the secret itself", connectors.Hidden)
	case old.SentTo != pipe.SentTo:
		return pipe, errors.New("password: the stored secret is not kept when the connector's clickhouse.url changes; give it again")
	default:
		pipe.Password = old.Password
	}
	return pipe, ps.try(ctx, pipe, config)
}

// addressOf is a digest, because an address may come from a secret.
func addressOf(config *connectors.Config) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(config.ClickHouse.URLs)), ","))))
}

// try has the server plan the query, with examples in place of the values that have no default.
func (ps *Pipes) try(ctx context.Context, pipe coordinator.Pipe, config *connectors.Config) error {
	q, err := ps.query(pipe, config)
	if err != nil {
		return err
	}
	values := map[string]*string{}
	for _, p := range q.Statement.Parameters {
		values[p.Name] = &p.Example
	}
	maps.Copy(values, pipe.Defaults)
	if q.Values, err = bind(q.Statement, values); err != nil {
		return fmt.Errorf("defaults: %w", err)
	}
	q.Format = "TabSeparated"
	client := clickhouse.Open(config.ClickHouse)
	defer client.Close()
	err = client.Explain(ctx, q)
	switch refused, isRefusal := errors.AsType[*clickhouse.QueryError](err); {
	case err == nil:
		return nil
	case !isRefusal:
		return fmt.Errorf("connector: %s", config.Redact(err.Error()))
	case refused.Certain() || len(values) == len(pipe.Defaults) || pipe.Defaults[refused.Parameter] != nil:
		return fmt.Errorf("sql: ClickHouse refuses it: %s", config.Redact(err.Error()))
	}
	return nil // An example may be the cause, as when a parameter names a time zone.
}
