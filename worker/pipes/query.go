package pipes

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
)

// newQuery returns a pipe's query, without values or a format. It resolves the password each time, so
// that a rotated secret file takes effect at once.
func (ps *Pipes) newQuery(pipe coordinator.Pipe) (clickhouse.Query, *fieldError) {
	q := clickhouse.Query{User: pipe.User, MaxTime: queryTimeout, MaxRows: maxRows}
	var err error
	if q.Password, err = ps.env.ResolveSecret(pipe.Password); err != nil {
		return q, fieldErrorf("password", "%v", err)
	}
	if q.Statement, err = clickhouse.ParseStatement(pipe.SQL); err != nil {
		return q, fieldErrorf("sql", "%v", err)
	}
	return q, nil
}

// bindCall is bind for a caller's values, which replace the pipe's defaults.
func bindCall(s clickhouse.Statement, defaults map[string]*string, given url.Values) (values, error) {
	texts := map[string]*string{}
	maps.Copy(texts, defaults)
	for name, list := range given {
		if len(list) > 1 {
			return nil, fmt.Errorf("the parameter %q is given twice; write an array as [1,2]", name)
		}
		texts[name] = &list[0]
	}
	return bind(s, texts)
}

// values holds a value for each parameter of a statement, by name.
type values = map[string]clickhouse.Value

// bind parses the text of each parameter, where nil stands for NULL. It rejects an unknown name, because
// after a typing mistake the query would otherwise run with the parameter's default.
func bind(s clickhouse.Statement, texts map[string]*string) (values, error) {
	var names []string
	for _, p := range s.Parameters {
		names = append(names, p.Name)
	}
	for name := range texts {
		switch {
		case len(names) == 0:
			return nil, fmt.Errorf("the parameter %q is unknown; this pipe has none", name)
		case !slices.Contains(names, name):
			return nil, fmt.Errorf("the parameter %q is unknown; this pipe has: %s", name, strings.Join(names, ", "))
		}
	}
	bound := values{}
	for _, p := range s.Parameters {
		text, given := texts[p.Name]
		if !given {
			return nil, fmt.Errorf("the parameter %q is missing; give a value of type %s, such as %s",
				p.Name, p.Type, p.Example)
		}
		value, err := p.Value(text)
		if err != nil {
			return nil, err
		}
		bound[p.Name] = value
	}
	return bound, nil
}
