package transport

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
)

// The error codes of ClickHouse that are handled individually.
const (
	CodeColumnNotInBlock = 10
	CodeNoColumn         = 16
	CodeEndOfInput       = 32
	CodeIllegalColumn    = 44
	CodeTypeMismatch     = 53
	CodeUnknownTable     = 60
	CodeSyntax           = 62
	CodeUnknownDatabase  = 81
	CodeUnknownSetting   = 115
	CodeIncorrectData    = 117
	CodeTimeout          = 159
	CodeReadOnly         = 164
	CodeArraySizes       = 190
	CodeTooManyQueries   = 202
	CodeMemoryLimit      = 241
	CodeTooManyParts     = 252
	CodeConstraint       = 469
	CodeAccessDenied     = 497
	CodeAlterConflict    = 517
)

// Exception is an error that ClickHouse itself reported.
type Exception struct {
	Code int
	// Text may quote the statement and the rows, so it must never decide whether a block has landed.
	Text string
}

// HasCode reports whether err is an Exception with one of the codes.
func HasCode(err error, codes ...int) bool {
	x, ok := errors.AsType[*Exception](err)
	return ok && x.HasCode(codes...)
}

// HasCode reports whether the exception has one of the codes.
func (x *Exception) HasCode(codes ...int) bool { return slices.Contains(codes, x.Code) }

// IsLoginFailure reports whether the server refused the login.
func (x *Exception) IsLoginFailure() bool {
	return x.HasCode(
		192, 193, 194, // UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD
		195, 516, // IP_ADDRESS_NOT_ALLOWED, AUTHENTICATION_FAILED
	)
}

// IsBeforeExecution reports whether the error stops a statement before it starts to run.
func (x *Exception) IsBeforeExecution() bool {
	return x.IsLoginFailure() || x.HasCode(
		CodeUnknownTable, CodeUnknownDatabase, CodeUnknownSetting, CodeTooManyQueries, CodeAccessDenied, CodeReadOnly,
		73, 452, // UNKNOWN_FORMAT, SETTING_CONSTRAINT_VIOLATION
	)
}

// MayStillBeRunning reports whether Keeper, a shard or an earlier attempt may still be working on the insert.
func (x *Exception) MayStillBeRunning() bool {
	return x.MayBeInKeeper() || x.HasCode(
		CodeEndOfInput,      // A shard's connection broke. The code is also used for a message that ends too soon.
		3, 95, 96, 209, 210, // A connection broke or timed out.
		CodeTimeout, 394, // The query ran out of time, or was cancelled.
		216, // QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING
	)
}

// MayBeInKeeper reports whether Keeper may have registered a part of the insert, or may yet do so.
func (x *Exception) MayBeInKeeper() bool {
	return x.HasCode(
		225, 244, 999, // Keeper is missing or has failed.
		319, // UNKNOWN_STATUS_OF_INSERT
	)
}

// IsTransient reports whether the error goes away by itself. Other errors need an operator, but are retried too.
func (x *Exception) IsTransient() bool {
	return x.MayStillBeRunning() || x.HasCode(
		173, CodeMemoryLimit, 439, // The server is out of memory or threads.
		201, CodeTooManyQueries, 203, 364, 745, // A quota is used up, or the server is overloaded.
		198, 279, 297, 369, 519, // A shard cannot be reached.
		218, 236, 473, // The table is being dropped, stopped or locked.
		242, 254, 341, 667, 722, // The replica is read-only, behind or starting.
		285, 286, 289, // There are too few replicas for insert_quorum.
		CodeTooManyParts, CodeAlterConflict,
		499, 500, // Object storage has failed.
	)
}

// MayBeRowError reports whether the values of a row could have caused the error.
func (x *Exception) MayBeRowError() bool {
	if (x.IsTransient() && !x.HasCode(CodeEndOfInput)) || x.IsBeforeExecution() {
		return false
	}
	return !x.HasCode(
		CodeColumnNotInBlock, 42, 43, 46, 47, 48, 174, 179, // An expression is not valid.
		86, 156, // A dictionary or its source has failed.
		49, 243, 1000, 1001, 1002, // The server has a bug, no disk space, or another internal error.
	)
}

// Error keeps only the two ends of a long text, because the middle is mostly quoted rows.
func (x *Exception) Error() string {
	const head, tail = 400, 200
	text := x.Text
	if len(text) > head+tail {
		text = text[:head] + " [...] " + text[len(text)-tail:]
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
}

// Unwrap marks the text as payload, which is kept out of logs. Errors about logins, grants, names, load and replicas
// quote no rows, so they are not marked.
func (x *Exception) Unwrap() error {
	quotesNoRows := x.IsLoginFailure() || x.HasCode(
		CodeUnknownTable, CodeUnknownDatabase, CodeReadOnly, CodeAccessDenied, CodeTooManyQueries, CodeTooManyParts,
		201, 242, 285, 999, // QUOTA_EXCEEDED, TABLE_IS_READ_ONLY, TOO_FEW_LIVE_REPLICAS, KEEPER_EXCEPTION
	)
	if quotesNoRows {
		return nil
	}
	return &fault.Payload{Safe: fmt.Sprintf("Code: %d.", x.Code), Err: errors.New(x.Error())}
}

var exceptionStart = regexp.MustCompile(`Code: (\d+)\. `)

// findException returns the exception in the body of a reply, or nil.
func findException(body []byte) *Exception {
	at := exceptionStart.FindSubmatchIndex(body)
	if at == nil {
		return nil
	}
	code, _ := strconv.Atoi(string(body[at[2]:at[3]]))
	return &Exception{Code: code, Text: string(body[at[0]:])}
}
