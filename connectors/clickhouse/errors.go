package clickhouse

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

var (
	// ErrTooWide says that a block spans too many table partitions, or is too large for a proxy.
	ErrTooWide = errors.New("the block is too wide")
	// ErrTooLarge is the proxy's kind of ErrTooWide. It says nothing of an earlier attempt.
	ErrTooLarge = fmt.Errorf("%w for a proxy (HTTP 413)", ErrTooWide)
	// ErrChanged says that the table's columns are not those of the look.
	ErrChanged = errors.New("the table has changed")

	errNoAddress = fault.Setupf("clickhouse.url must be an address such as http://localhost:8123")
)

// ClickHouse's error codes that get their own treatment.
const (
	codeNoColumn       = 16
	codeEndOfInput     = 32
	codeIllegalColumn  = 44
	codeTypeMismatch   = 53
	codeUnknownTable   = 60
	codeUnknownDB      = 81
	codeUnknownSetting = 115
	codeIncorrectData  = 117
	codeArraySizes     = 190
	codeTooManyQueries = 202
	codeTooManyParts   = 252
	codeConstraint     = 469
	codeAccessDenied   = 497
	codeAlterConflict  = 517
)

// isLogin: UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, IP_ADDRESS_NOT_ALLOWED,
// AUTHENTICATION_FAILED.
func (x *exception) isLogin() bool { return x.is(192, 193, 194, 195, 516) }

// isEarly tells the errors that stop a statement before it runs. The last three are
// UNKNOWN_FORMAT, READONLY and SETTING_CONSTRAINT_VIOLATION.
func (x *exception) isEarly() bool {
	return x.isLogin() || x.is(codeUnknownTable, codeUnknownDB, codeUnknownSetting, codeTooManyQueries,
		codeAccessDenied, 73, 164, 452)
}

// isOpenEnded tells the errors after which Keeper, a shard or an earlier attempt may still be
// at work on the insert.
func (x *exception) isOpenEnded() bool {
	return x.is(
		codeEndOfInput,      // a shard's connection, or else a message that ends too soon
		3, 95, 96, 209, 210, // a connection broke or timed out
		159, 394, // TIMEOUT_EXCEEDED, QUERY_WAS_CANCELLED
		216,           // QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING
		225, 244, 999, // no Keeper, or trouble with it
		319, // UNKNOWN_STATUS_OF_INSERT
	)
}

// isPassing tells the errors that mend themselves. Any other needs an operator, and is retried
// all the same.
func (x *exception) isPassing() bool {
	return x.isOpenEnded() || x.is(
		173, 241, 439, // out of memory or threads
		201, codeTooManyQueries, 203, 364, 745, // a quota, or the server is overloaded
		198, 279, 297, 369, 519, // a shard is out of reach
		218, 236, 473, // the table is being dropped, stopped or locked
		242, 254, 341, 667, 722, // the replica is read-only, behind or starting
		285, 286, 289, // too few replicas for insert_quorum
		codeTooManyParts, codeAlterConflict,
		499, 500, // object storage
	)
}

// exception is an error that ClickHouse itself gave.
type exception struct {
	code int
	text string
}

func (x *exception) is(codes ...int) bool { return slices.Contains(codes, x.code) }

// Error keeps the two ends of a long text, whose middle is mostly quoted rows.
func (x *exception) Error() string {
	const head, tail = 400, 200
	text := x.text
	if len(text) > head+tail {
		text = text[:head] + " [...] " + text[len(text)-tail:]
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
}

// Unwrap marks the text as payload, unless the code is about logins, grants, names, load or replicas.
func (x *exception) Unwrap() error {
	if x.isLogin() || x.is(codeUnknownTable, codeUnknownDB, codeReadOnly, 201, codeTooManyQueries, 242, codeTooManyParts, 285, codeAccessDenied, 999) {
		return nil
	}
	return &fault.Payload{Safe: fmt.Sprintf("Code: %d.", x.code), Err: errors.New(x.Error())}
}

// mentionsView and mentionsPartitions go by wording, so they may choose advice and never decide what has landed.
func (x *exception) mentionsView() bool { return strings.Contains(x.text, "pushing to view") }

func (x *exception) mentionsPartitions() bool { return strings.Contains(x.text, "Too many partitions") }

// foreignReply is the HTTP status of a reply that ClickHouse did not give. Its body is never
// shown, since a proxy's error page may echo the login.
type foreignReply int

func (s foreignReply) Error() string {
	return fmt.Sprintf("the reply (HTTP %d %s) is not ClickHouse's", int(s), http.StatusText(int(s)))
}

// turnedAway tells the statuses with which a proxy declines to pass a request on.
func (s foreignReply) turnedAway() bool {
	return slices.Contains([]int{
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusProxyAuthRequired, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong,
	}, int(s))
}

var exceptionStart = regexp.MustCompile(`Code: (\d+)\. `)

// readException finds the exception in a reply's body.
func readException(body []byte) *exception {
	at := exceptionStart.FindSubmatchIndex(body)
	if at == nil {
		return nil
	}
	code, _ := strconv.Atoi(string(body[at[2]:at[3]]))
	return &exception{code: code, text: string(body[at[0]:])}
}

// readRefusal returns nil only for a 200 from ClickHouse.
func readRefusal(res *http.Response, body []byte) error {
	if code := res.Header.Get("X-ClickHouse-Exception-Code"); code != "" {
		x := cmp.Or(readException(body), &exception{text: "Code: " + code + "."})
		x.code = int(number(code))
		return x
	}
	if res.StatusCode != http.StatusOK || res.Header.Get("X-ClickHouse-Query-Id") == "" {
		return foreignReply(res.StatusCode)
	}
	return nil
}

// explain gives the error of a request its kind and its next step.
func (e *endpoint) explain(err error) error {
	err = fault.Errorf("ClickHouse at %s: %w", e.address, err)
	if x, ok := errors.AsType[*exception](err); ok {
		switch {
		case x.isLogin():
			return fault.Setupf("%w; check clickhouse.user and clickhouse.password", err)
		case x.is(codeAccessDenied):
			return fault.Setupf("%w; GRANT that to user %s", err, sqltext.Identifier(e.opts.User))
		case x.isPassing():
			return err
		case x.mentionsView():
			return fault.Setupf("%w; mend the view or its table. The batch waits, and may then need `millrace resolve`", err)
		}
		return fault.Setupf("%w", err)
	}
	if s, ok := errors.AsType[foreignReply](err); ok && s < 500 && s != http.StatusRequestTimeout && s != http.StatusTooManyRequests {
		return fault.Setupf("%w; clickhouse.url must be the HTTP port (8123, or 8443 with TLS), "+
			"or a proxy that passes requests and replies unchanged", err)
	}
	if isTLS(err) {
		return fault.Setupf("%w; check http:// or https:// in clickhouse.url, and the clickhouse.tls keys", err)
	}
	return err
}

func isTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || plain || op != nil && op.Op == "remote error"
}

func hasCode(err error, codes ...int) bool {
	x, ok := errors.AsType[*exception](err)
	return ok && x.is(codes...)
}

func isNoTable(err error) bool { return errors.Is(err, column.ErrNoTable) }

// isLocalTrouble tells the errors that another replica may not have.
func isLocalTrouble(err error) bool { return fault.KindOf(err) == fault.Transient || isNoTable(err) }

// spares tells the errors that say nothing about a row: an expression that the server cannot make
// sense of, a source of a dictionary that is down, or a fault of the server's own.
func (x *exception) spares() bool {
	return x.isPassing() && !x.is(codeEndOfInput) || x.isEarly() ||
		x.is(10, 42, 43, 46, 47, 48, 86, 156, 174, 179, 49, 243, 1000, 1001, 1002)
}

// blameRows turns the error of a dry run into a bad record, if the block's rows are its cause.
func blameRows(err error, table dbname.Table) error {
	if x, ok := errors.AsType[*exception](err); ok && !x.spares() {
		return badRow(table, x)
	}
	return err
}

func badRow(table dbname.Table, cause error) error {
	return &fault.Error{Kind: fault.BadRecord, Table: table.String(), Err: cause}
}

// IsTooManyQueries reports whether the server refused a query because of the others under way.
func IsTooManyQueries(err error) bool { return hasCode(err, codeTooManyQueries) }
