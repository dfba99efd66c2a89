package pipes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/budget"
)

// The limits that keep queries from starving the tasks, here and in ClickHouse.
const (
	maxTime        = 10 * time.Second
	maxRows        = 100_000
	maxResultBytes = 16 << 20
	maxQueries     = 8
	// queueTime is how long a query waits to be one of maxQueries.
	queueTime = time.Second
)

// Call is one use of a pipe.
type Call struct {
	Pipe string
	// Format is one of ClickHouse's output formats.
	Format string
	Values url.Values
	// Trusted callers are told what ClickHouse says, which may quote the SQL and stored values.
	Trusted bool
}

// Run calls use with the result, once all of it has arrived. The result is valid during that call.
func (ps *Pipes) Run(ctx context.Context, call Call, use func(result []byte)) error {
	pipe, err := ps.find(ctx, call.Pipe)
	if err != nil {
		return err
	}
	config, err := ps.config(ctx, pipe.Connector)
	if err != nil {
		return err
	}
	q, err := ps.query(pipe, config)
	if err != nil {
		return api.Errorf(api.Conflict, "pipe %s cannot run: %v", call.Pipe, err)
	}
	values := map[string]*string{}
	maps.Copy(values, pipe.Defaults)
	for name, given := range call.Values {
		if values[name] = &given[0]; len(given) > 1 {
			return api.Errorf(api.Invalid, "the parameter %q is given twice; write an array as [1,2]", name)
		}
	}
	if q.Values, err = bind(q.Statement, values); err != nil {
		return api.Errorf(api.Invalid, "%v", err)
	}
	q.Format = call.Format

	loan := ps.share.Loan()
	defer loan.Release()
	result, err := ps.fetch(ctx, config, q, loan)
	if err != nil {
		return call.refusal(config, q, err)
	}
	use(result)
	return nil
}

// find asks etcd only about a pipe that this worker has not seen.
func (ps *Pipes) find(ctx context.Context, name string) (pipe coordinator.Pipe, err error) {
	state, _ := ps.worker.Cluster().State()
	if _, seen := state.Pipes[name]; !seen {
		state, err = ps.worker.State(ctx)
	}
	pipe, found := state.Pipes[name]
	switch {
	case found:
		return pipe, nil
	case err != nil:
		return pipe, err
	}
	return pipe, noPipe(name)
}

// query reads the password anew each time, so that a file may rotate.
func (ps *Pipes) query(pipe coordinator.Pipe, config *connectors.Config) (q clickhouse.Query, err error) {
	q = clickhouse.Query{User: pipe.User, MaxTime: maxTime, MaxRows: maxRows}
	if pipe.SentTo != "" && pipe.SentTo != addressOf(config) {
		return q, errors.New("its password was given for another clickhouse.url than its connector has now; store the pipe again, with the password")
	}
	if q.Password, err = ps.worker.Environment.Secret(pipe.Password); err != nil {
		return q, fmt.Errorf("password: %w", err)
	}
	if q.Statement, err = clickhouse.ParseStatement(pipe.SQL); err != nil {
		return q, fmt.Errorf("sql: %w", err)
	}
	return q, nil
}

// bind refuses a name that is no parameter: were it a slip, a default would be used in silence.
func bind(s clickhouse.Statement, texts map[string]*string) (map[string]clickhouse.Value, error) {
	var names []string
	for _, p := range s.Parameters {
		names = append(names, p.Name)
	}
	for name := range texts {
		if len(names) == 0 {
			return nil, fmt.Errorf("the parameter %q is unknown; this pipe has none", name)
		} else if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the parameter %q is unknown; this pipe has: %s", name, strings.Join(names, ", "))
		}
	}
	values := map[string]clickhouse.Value{}
	for _, p := range s.Parameters {
		text, given := texts[p.Name]
		if !given {
			return nil, fmt.Errorf("the parameter %q is missing; give a value of type %s, such as %s", p.Name, p.Type, p.Example)
		}
		value, err := p.Value(text)
		if err != nil {
			return nil, err
		}
		values[p.Name] = value
	}
	return values, nil
}

func (ps *Pipes) fetch(ctx context.Context, config *connectors.Config, q clickhouse.Query, loan *budget.Loan) (result []byte, err error) {
	select {
	case ps.running <- struct{}{}:
		defer func() { <-ps.running }()
	case <-time.After(queueTime):
		return nil, errQueue
	}
	err = ps.client(config).Select(ctx, q, func(reply io.Reader) (err error) {
		loan.Release()
		result, err = loan.ReadAll(ctx, reply, maxResultBytes)
		if errors.Is(err, budget.ErrFull) || errors.Is(err, budget.ErrTooLarge) {
			return fault.Setupf("%w", err) // No other replica would do better.
		}
		return err
	})
	return result, err
}

var errQueue = errors.New("too many queries are running")

func (call Call) refusal(config *connectors.Config, q clickhouse.Query, err error) error {
	refused, isRefusal := errors.AsType[*clickhouse.QueryError](err)
	cause := "ClickHouse gave no whole answer"
	if isRefusal {
		for _, p := range q.Statement.Parameters {
			if p.Name == refused.Parameter {
				return api.Errorf(api.Invalid, "%v", p.Misfit())
			}
		}
		cause = "ClickHouse says " + refused.Name
	}
	switch {
	case errors.Is(err, errQueue), errors.Is(err, budget.ErrFull), isRefusal && refused.Busy():
		return api.Errorf(api.Busy, "%v; try again in a moment", errQueue)
	case errors.Is(err, context.DeadlineExceeded), isRefusal && refused.TimedOut():
		return api.Errorf(api.Late, "pipe %s ran past the limit of %v; ask for less", call.Pipe, maxTime)
	case errors.Is(err, budget.ErrTooLarge), isRefusal && refused.TooLarge():
		return api.Errorf(api.TooLarge, "the result of pipe %s is over the limit of %d rows or %d MiB; ask for less", call.Pipe, maxRows, maxResultBytes>>20)
	case call.Trusted:
		return api.Errorf(api.Unavailable, "pipe %s failed: %s", call.Pipe, config.Redact(err.Error()))
	}
	return api.Errorf(api.Unavailable, "pipe %s failed: %s; an admin who calls it is told more", call.Pipe, cause)
}
