package clickhouse

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

// volatileFunction matches the functions that may give another value when a block is resent.
var volatileFunction = regexp.MustCompile(`(?i)^(now\w*|today|yesterday|curdate|current_?\w+|utc_?timestamp|localtime\w*|` +
	`rand\w*|fuzzBits|arrayShuffle|arrayPartialShuffle|arrayRandomSample|generate\w+|dateTime(64)?ToUUIDv7|` +
	`dict(Get|Has|IsIn)\w*|joinGet\w*|rowNumberIn\w+|row_number|block(Number|Size)|running\w+|neighbor|` +
	`hostName|fqdn|fullHostName|displayName|serverUUID|uptime|getMacro|getSetting\w*|user|(initial_?)?query_?(id|start_?time))$`)

// bareClock matches the clocks that need no brackets, unless a column has their name.
var bareClock = regexp.MustCompile(`(?i)^(now|today|curdate|localtime(stamp)?)$`)

func (n *node) volatileCall(e sqltext.Expr) (string, bool) {
	calls := append(e.Calls(), slices.DeleteFunc(e.Names(), func(name string) bool { return !bareClock.MatchString(name) || n.sees(name) })...)
	if i := slices.IndexFunc(calls, volatileFunction.MatchString); i >= 0 {
		return calls[i], true
	}
	return "", false
}

// sees says whether a name is a column of the table or, for a view, of its source.
func (n *node) sees(name string) bool {
	_, ok := n.column(name)
	return ok || n.isView() && n.from != nil && n.from.sees(name)
}

var (
	instant = regexp.MustCompile(`(?i)^(now(64)?|current_timestamp|localtimestamp|utc_?timestamp)(\([^()]*\))?$`)
	day     = regexp.MustCompile(`(?i)^((today|now|now64|curdate|current_date|current_timestamp)(\(\d?\))?|toDate(32)?\(now\(\)\))$`)
)

// isClock tells a default for which the batch's time can stand in.
func (n *node) isClock(c columnDef) bool {
	if n.sees(c.value.String()) {
		return false
	}
	typ := strings.TrimPrefix(strings.TrimPrefix(c.typ, "LowCardinality("), "Nullable(")
	if strings.HasPrefix(typ, "DateTime") {
		return instant.MatchString(c.value.String())
	}
	return strings.HasPrefix(typ, "Date") && day.MatchString(c.value.String())
}

// isRandom tells a Distributed table whose rows may go to any shard.
func (n *node) isRandom() bool {
	key := n.shardingKey()
	return n.isDistributed() && len(n.shards) > 1 &&
		(key == nil || slices.Contains([]string{"rand()", "rand32()", "rand64()"}, strings.ToLower(key.String())))
}

// lineage traces the partition and sharding keys back to the columns that we send. A token is
// remembered for each partition of each shard, so a resent row must end where it did before.
type lineage struct {
	// pinned are the root's columns that get the batch's time in place of their default.
	pinned map[string]bool
	// inputs are the definitions met on the way. If one changes, rows may go elsewhere.
	inputs   []string
	problems []error
	// fromJoin says which key may depend on another table than a view's source, if one does.
	fromJoin string

	seen map[columnOf]bool
	key  string
}

type columnOf struct {
	node *node
	name string
}

func traceKeys(r *routes) *lineage {
	l := &lineage{pinned: map[string]bool{}, seen: map[columnOf]bool{}}
	for _, n := range r.nodes {
		if n.stores() {
			l.traceKey(n, "partition key", n.partitionKey)
		} else if len(n.shards) > 1 && !n.isRandom() {
			l.traceKey(n, "sharding key", n.shardingKey())
		}
	}
	return l
}

func (l *lineage) traceKey(n *node, what string, key sqltext.Expr) {
	l.key = "the " + what + " of " + n.name.String()
	l.inputs = append(l.inputs, key.String())
	if key != nil {
		l.inputs = append(l.inputs, n.server.zone)
	}
	l.traceExpr(n, key, "the key itself", "use only columns in it")
}

func (l *lineage) traceExpr(n *node, e sqltext.Expr, where, advice string) {
	if call, ok := n.volatileCall(e); ok {
		l.problems = append(l.problems, fault.Setupf("%s depends on %s() in %s, so a resent row could land elsewhere and be repeated; "+
			"%s, or set delivery=at-least-once", l.key, call, where, advice))
	}
	for _, name := range e.Names() {
		l.traceColumn(n, name)
	}
}

func (l *lineage) traceColumn(n *node, name string) {
	if l.seen[columnOf{n, name}] {
		return
	}
	l.seen[columnOf{n, name}] = true
	if n.isView() && n.from != nil {
		l.traceView(n, name)
		return
	}
	c, ok := n.column(name)
	if !ok {
		return
	}
	l.inputs = append(l.inputs, c.String())
	where, advice := "column "+sqltext.Identifier(name)+" of "+n.name.String(), "give that column a value from the message"
	switch {
	case n.from != nil && !c.derived() && n.from.supplies(name):
		l.traceColumn(n.from, name)
		return
	case n.from != nil:
		advice = "let " + n.from.name.String() + " supply that column"
	case n.isClock(c) && !c.derived():
		l.pinned[name] = true
		return
	case n.isClock(c):
		advice = "run ALTER TABLE " + sqltext.TableSQL(n.name) + " MODIFY COLUMN " + sqltext.Identifier(name) + " DEFAULT " + c.value.String()
	case !c.derived():
		advice = "run ALTER TABLE " + sqltext.TableSQL(n.name) + " MODIFY COLUMN " + sqltext.Identifier(name) + " REMOVE DEFAULT and " + advice
	}
	l.traceExpr(n, c.value, where, advice)
}

// supplies says whether a view or a Distributed table passes the column on.
func (n *node) supplies(name string) bool {
	c, ok := n.column(name)
	return ok && (n.isView() || !c.derived() && c.kind != "EPHEMERAL")
}

// traceView follows a name through every expression that the view's query gives that alias.
func (l *lineage) traceView(view *node, name string) {
	if view.takesFromJoin(name) {
		l.fromJoin = l.key + " depends on a table that the view " + view.name.String() + " reads"
	}
	fromSource := true
	for i, e := range aliased(view.query, name) {
		fromSource = i > 0 && fromSource || slices.Contains(e.Names(), name)
		l.traceExpr(view, e, "view "+view.name.String(), "select a column of its source there, which may have DEFAULT now()")
	}
	if fromSource {
		l.traceColumn(view.from, name)
	}
}

// takesFromJoin reports whether a name in a view's query may stand for a value of another table than
// its source: one that it joins, or reads in a subquery.
func (view *node) takesFromJoin(name string) bool {
	definitions := aliased(view.query, name)
	if slices.ContainsFunc(definitions, readsTable) {
		return true
	}
	others := view.joinedNames()
	if len(others) == 0 {
		return false
	}
	qualified := false
	view.query.Clauses("FROM")[""].Each(func(e sqltext.Expr) {
		for i, t := range e {
			qualified = qualified || t.IsName() && slices.Contains(others, t.Text) && e.At(i+1).Is(".") && e.At(i+2).Text == name
		}
	})
	_, isOutput := view.column(name)
	return qualified || len(definitions) == 0 && !view.from.sees(name) && (isOutput || view.selects(name))
}

// selects reports whether the list after SELECT has the name as that of a column: not a keyword or a table's.
func (view *node) selects(name string) (found bool) {
	view.query.Clauses("FROM")[""].Each(func(e sqltext.Expr) {
		for i, t := range e {
			isKeyword := t.Kind == sqltext.TermWord && t.Text == strings.ToUpper(t.Text) || t.Is("true", "false")
			found = found || t.IsName() && t.Text == name && !isKeyword && !e.At(i+1).Is(".", "-")
		}
	})
	return found
}

// readsTable reports whether an expression has a subquery of a table.
func readsTable(e sqltext.Expr) (found bool) {
	e.Each(func(e sqltext.Expr) { found = found || e.At(0).Is("SELECT", "WITH") && slices.ContainsFunc(e, isFrom) })
	return found
}

func isFrom(t sqltext.Term) bool { return t.Is("FROM") }

// joinedNames returns the names and aliases of what a view's query joins.
func (view *node) joinedNames() (names []string) {
	view.query.Each(func(e sqltext.Expr) {
		for i, t := range e {
			if !t.Is("JOIN") || e.At(i-1).Is("ARRAY") {
				continue
			}
			names = append(names, "")
			for _, word := range e[i+1:].Clauses("ON", "USING", "WHERE", "JOIN", "GROUP")[""] {
				if word.IsName() {
					names = append(names, word.Text)
				}
			}
		}
	})
	return names
}

func aliased(query sqltext.Expr, name string) []sqltext.Expr {
	var found []sqltext.Expr
	query.Each(func(e sqltext.Expr) {
		start := 0
		for i, t := range e {
			if t.Is(",", "SELECT", "WITH", "FROM", "JOIN", "WHERE", "BY") {
				start = i + 1
			} else if t.Is("AS") && e.At(i+1).IsName() && e[i+1].Text == name {
				found = append(found, e[start:i])
			}
		}
	})
	return found
}
