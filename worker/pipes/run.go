package pipes

import (
	"context"
	"errors"
	"io"
	"net/url"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/worker/api"
	"millrace/worker/budget"
)

// The limits that keep queries from starving the tasks, here and in ClickHouse.
const (
	queryTimeout   = 10 * time.Second
	maxRows        = 100_000
	maxResultBytes = 16 << 20
	maxQueries     = 8
	// queueTimeout is how long a query waits while maxQueries others are running.
	queueTimeout = time.Second
)

var errTooManyQueries = errors.New("too many queries are running")

// Call is one use of a pipe.
type Call struct {
	Pipe string
	// Format is one of ClickHouse's output formats.
	Format string
	Values url.Values
	// Trusted callers get ClickHouse's error messages, which may quote the SQL and stored values.
	Trusted bool
}

// Run calls use with the result, once all of it has arrived. The result is valid during that call.
func (ps *Pipes) Run(ctx context.Context, call Call, use func(result []byte)) error {
	pipe, err := ps.find(ctx, call.Pipe)
	if err != nil {
		return err
	}
	config, err := ps.connectorConfig(ctx, pipe.Connector)
	if err != nil {
		return err
	}
	if pipe.SentTo != "" && pipe.SentTo != addressDigest(config) {
		return api.Errorf(api.Conflict, "pipe %s cannot run: its password was given for another clickhouse.url "+
			"than its connector has now; store the pipe again, with the password", call.Pipe)
	}
	q, invalid := ps.newQuery(pipe)
	if invalid != nil {
		return api.Errorf(api.Conflict, "pipe %s cannot run: %v", call.Pipe, invalid)
	}
	if q.Values, err = bindCall(q.Statement, pipe.Defaults, call.Values); err != nil {
		return api.Errorf(api.Invalid, "%v", err)
	}
	q.Format = call.Format

	loan := ps.memory.Loan()
	defer loan.Release()
	result, err := ps.execute(ctx, config, q, loan)
	if err != nil {
		return call.toAPIError(config, q, err)
	}
	use(result)
	return nil
}

// execute runs a query, and returns its result in memory that the loan covers.
func (ps *Pipes) execute(
	ctx context.Context, config *connectors.Config, q clickhouse.Query, loan *budget.Loan,
) (result []byte, err error) {
	select {
	case ps.running <- struct{}{}:
		defer func() { <-ps.running }()
	case <-time.After(queueTimeout):
		return nil, errTooManyQueries
	}
	err = ps.client(config).Select(ctx, q, func(reply io.Reader) (err error) {
		// The loan may still cover part of the reply of a replica that failed.
		loan.Release()
		result, err = loan.ReadAll(ctx, reply, maxResultBytes)
		if errors.Is(err, budget.ErrFull) || errors.Is(err, budget.ErrTooLarge) {
			// A setup fault keeps the client from trying another replica, which would fail in the same way.
			return fault.Setupf("%w", err)
		}
		return err
	})
	return result, err
}

// toAPIError says why a query failed, in as much detail as the caller may see.
func (call Call) toAPIError(config *connectors.Config, q clickhouse.Query, err error) error {
	queryErr, isQueryErr := errors.AsType[*clickhouse.QueryError](err)
	publicCause := "ClickHouse gave no whole answer"
	if isQueryErr {
		for _, p := range q.Statement.Parameters {
			if p.Name == queryErr.Parameter {
				return api.Errorf(api.Invalid, "%v", p.TypeError())
			}
		}
		publicCause = "ClickHouse says " + queryErr.Name
	}
	switch {
	case errors.Is(err, errTooManyQueries), errors.Is(err, budget.ErrFull), isQueryErr && queryErr.Busy():
		return api.Errorf(api.Busy, "%v; try again in a moment", errTooManyQueries)
	case errors.Is(err, context.DeadlineExceeded), isQueryErr && queryErr.TimedOut():
		return api.Errorf(api.Late, "pipe %s ran past the limit of %v; ask for less", call.Pipe, queryTimeout)
	case errors.Is(err, budget.ErrTooLarge), isQueryErr && queryErr.TooLarge():
		return api.Errorf(api.TooLarge, "the result of pipe %s is over the limit of %d rows or %d MiB; ask for less",
			call.Pipe, maxRows, maxResultBytes>>20)
	case call.Trusted:
		return api.Errorf(api.Unavailable, "pipe %s failed: %s", call.Pipe, config.Redact(err.Error()))
	}
	return api.Errorf(api.Unavailable, "pipe %s failed: %s; an admin who calls it is told more", call.Pipe, publicCause)
}
