package catalog

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
)

// volatileFunction matches the functions that may give another value when a block is resent.
var volatileFunction = regexp.MustCompile(`(?i)^(` +
	`now\w*|today|yesterday|curdate|current_?\w+|utc_?timestamp|localtime\w*|` +
	`rand\w*|fuzzBits|arrayShuffle|arrayPartialShuffle|arrayRandomSample|generate\w+|dateTime(64)?ToUUIDv7|` +
	`dict(Get|Has|IsIn)\w*|joinGet\w*|rowNumberIn\w+|row_number|block(Number|Size)|running\w+|neighbor|` +
	`hostName|fqdn|fullHostName|displayName|serverUUID|uptime|getMacro|getSetting\w*|user|` +
	`(initial_?)?query_?(id|start_?time))$`)

// bareClock matches the clock functions that can be called without brackets, unless a column has the same name.
var bareClock = regexp.MustCompile(`(?i)^(now|today|curdate|localtime(stamp)?)$`)

// VolatileCall returns the first function in one of n's expressions that may give another value on a resend.
func (n *Node) VolatileCall(e sqltext.Expr) (string, bool) {
	calls := e.Calls()
	for _, name := range e.Names() {
		if bareClock.MatchString(name) && !n.CanRead(name) {
			calls = append(calls, name)
		}
	}
	if i := slices.IndexFunc(calls, volatileFunction.MatchString); i >= 0 {
		return calls[i], true
	}
	return "", false
}

// IsVolatile reports whether one of n's expressions may give another value on a resend.
func (n *Node) IsVolatile(e sqltext.Expr) bool {
	_, volatile := n.VolatileCall(e)
	return volatile
}

// CanRead reports whether a name is a column of the table or, for a view, of its source.
func (n *Node) CanRead(name string) bool {
	_, ok := n.Column(name)
	return ok || (n.IsView() && n.Parent != nil && n.Parent.CanRead(name))
}

// PassesOn reports whether a view or a Distributed table gives the column's values to the table behind it.
func (n *Node) PassesOn(name string) bool {
	c, ok := n.Column(name)
	return ok && (n.IsView() || (!c.IsDerived() && c.Kind != schema.Ephemeral))
}

var (
	currentTime = regexp.MustCompile(`(?i)^(now(64)?|current_timestamp|localtimestamp|utc_?timestamp)(\([^()]*\))?$`)
	currentDate = regexp.MustCompile(
		`(?i)^((today|now|now64|curdate|current_date|current_timestamp)(\(\d?\))?|toDate(32)?\(now\(\)\))$`)
)

// DefaultsToClock reports whether a column's default is just the current time or date, so that Millrace can send the
// batch's time in its place.
func (n *Node) DefaultsToClock(c schema.Column) bool {
	value := c.Value.String()
	if n.CanRead(value) {
		return false
	}
	typ := strings.TrimPrefix(strings.TrimPrefix(c.Type, "LowCardinality("), "Nullable(")
	if strings.HasPrefix(typ, "DateTime") {
		return currentTime.MatchString(value)
	}
	return strings.HasPrefix(typ, "Date") && currentDate.MatchString(value)
}

// HasVolatileCheck reports whether a constraint may accept a row at one time and reject it at another.
func (n *Node) HasVolatileCheck() bool {
	hasVolatileDefault := slices.ContainsFunc(n.Columns, func(c schema.Column) bool { return n.IsVolatile(c.Value) })
	hasDefault := func(name string) bool {
		c, _ := n.Column(name)
		return len(c.Value) > 0
	}
	return slices.ContainsFunc(n.Constraints, func(c schema.Check) bool {
		mayReadVolatileDefault := hasVolatileDefault && slices.ContainsFunc(c.Condition.Names(), hasDefault)
		return n.IsVolatile(c.Condition) || mayReadVolatileDefault
	})
}
