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
)

const maxSQLBytes = 64 << 10

// pipeName allows no dot, because in a URL a dot separates the pipe's name from the output format.
var pipeName = regexp.MustCompile(`^[\w-]{1,100}$`)

// fieldError says what is wrong with one field of a Definition.
type fieldError struct{ field, message string }

func (e *fieldError) Error() string { return e.field + ": " + e.message }

func fieldErrorf(field, format string, args ...any) *fieldError {
	return &fieldError{field: field, message: fmt.Sprintf(format, args...)}
}

// validate returns the record to store in place of old. It returns one with an error too, so that
// Check can still show what would change.
func (ps *Pipes) validate(
	ctx context.Context, d Definition, old coordinator.Pipe, connectorConfig map[string]string,
) (coordinator.Pipe, *fieldError) {
	pipe := d.record()
	config, problems := ps.env.Parse(connectorConfig)
	switch {
	case !pipeName.MatchString(d.Name):
		return pipe, fieldErrorf("name", "use up to 100 letters, digits, dashes and underscores")
	case d.Connector == "":
		return pipe, fieldErrorf("connector", "name the connector whose ClickHouse runs the query")
	case len(connectorConfig) == 0:
		return pipe, fieldErrorf("connector", "%s does not exist; create it, or name another", d.Connector)
	case len(problems) > 0:
		return pipe, fieldErrorf("connector", "%v", problems)
	case len(d.SQL) > maxSQLBytes:
		return pipe, fieldErrorf("sql", "it is over the limit of %d KiB; move some of it into a view", maxSQLBytes>>10)
	case d.User == "" && d.Password != "":
		return pipe, fieldErrorf("password", "give the user that it belongs to")
	}
	// A literal password is bound to the connector's address. Otherwise anyone who may change that
	// address could have the password sent to a server of their own.
	isLiteral := connectors.HideSecret(d.Password) == connectors.Hidden
	if isLiteral {
		pipe.SentTo = addressDigest(config)
	}
	if d.Password == connectors.Hidden {
		switch {
		case old.SentTo == "":
			return pipe, fieldErrorf("password",
				"%s stands for no stored secret here; give the secret itself", connectors.Hidden)
		case old.SentTo != pipe.SentTo:
			return pipe, fieldErrorf("password",
				"the stored secret is not kept when the connector's clickhouse.url changes; give it again")
		}
		pipe.Password = old.Password
	}
	return pipe, ps.explain(ctx, pipe, config)
}

// addressDigest hashes a connector's ClickHouse addresses. They may come from a secret, so they are not stored.
func addressDigest(config *connectors.Config) string {
	urls := slices.Sorted(slices.Values(config.ClickHouse.URLs))
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(urls, ","))))
}

// explain has the server plan the query, with example values for the parameters that have no default.
func (ps *Pipes) explain(ctx context.Context, pipe coordinator.Pipe, config *connectors.Config) *fieldError {
	q, invalid := ps.newQuery(pipe)
	if invalid != nil {
		return invalid
	}
	texts := map[string]*string{}
	for _, p := range q.Statement.Parameters {
		texts[p.Name] = &p.Example
	}
	maps.Copy(texts, pipe.Defaults)
	bound, err := bind(q.Statement, texts)
	if err != nil {
		return fieldErrorf("defaults", "%v", err)
	}
	q.Values = bound
	q.Format = "TabSeparated"

	client := clickhouse.Open(config.ClickHouse)
	defer client.Close()
	err = client.Explain(ctx, q)
	if err == nil {
		return nil
	}
	queryErr, isQueryErr := errors.AsType[*clickhouse.QueryError](err)
	if !isQueryErr {
		return fieldErrorf("connector", "%s", config.Redact(err.Error()))
	}
	usesExamples := len(texts) != len(pipe.Defaults)
	blamesDefault := pipe.Defaults[queryErr.Parameter] != nil
	if usesExamples && !blamesDefault && !queryErr.FailsAlways() {
		// The query may be right and an example wrong, as when a parameter must name a time zone.
		return nil
	}
	return fieldErrorf("sql", "ClickHouse refuses it: %s", config.Redact(err.Error()))
}
