package query

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"millrace/connectors/clickhouse/transport"
)

// Error is the server's exception for a query. Its text may quote the SQL and stored values.
type Error struct {
	// Name is the server's name for the error code, which quotes nothing.
	Name string
	// Parameter is set if the server could not read that parameter's value.
	Parameter string

	cause *transport.Exception
}

var badParameter = regexp.MustCompile(`(?s)^.* for query parameter '(\w+)'`)

func newError(ctx context.Context, e *transport.Endpoint, cause *transport.Exception) *Error {
	// The name is queried, because a name that is cut from the exception's text could be part of a stored value.
	name, err := e.QueryValue(ctx, fmt.Sprintf("SELECT errorCodeToName(toInt32(%d))", cause.Code), nil)
	if err != nil || name == "" {
		name = fmt.Sprint("code ", cause.Code)
	}
	result := &Error{Name: name, cause: cause}
	if m := badParameter.FindStringSubmatch(cause.Text); m != nil {
		result.Parameter = m[1]
	}
	return result
}

func (e *Error) Error() string {
	text := e.cause.Error()
	switch {
	case e.cause.HasCode(transport.CodeReadOnly) && strings.Contains(e.cause.Text, "Cannot modify"):
		return text + "; each query sets its own limits, so give the user readonly = 2, or only the SELECT grant"
	case e.cause.HasCode(transport.CodeSyntax):
		return text + "; give one SELECT, without FORMAT"
	}
	return text
}

// TimedOut reports whether the query ran longer than MaxTime.
func (e *Error) TimedOut() bool { return e.cause.HasCode(159, 160) } // TIMEOUT_EXCEEDED, TOO_SLOW

// TooLarge reports whether the result exceeds a limit.
func (e *Error) TooLarge() bool { return e.cause.HasCode(396) } // TOO_MANY_ROWS_OR_BYTES

// Busy reports whether the server is running too many queries.
func (e *Error) Busy() bool { return e.cause.HasCode(transport.CodeTooManyQueries) }

// FailsAlways reports whether the query would fail whatever the values of its parameters are.
func (e *Error) FailsAlways() bool {
	return e.cause.IsBeforeExecution() || e.cause.HasCode(
		transport.CodeSyntax,
		46, 47, // UNKNOWN_FUNCTION, UNKNOWN_IDENTIFIER
		215, 456, // NOT_AN_AGGREGATE, UNKNOWN_QUERY_PARAMETER
	)
}
