package clickhouse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// hazards are the ways in which a table can refuse a row besides its constraints, defaults and
// partition key. The server meets most of them only as it writes a part.
type hazards struct {
	// expressions may throw, and rules must hold.
	expressions []string
	rules       []check
}

func (h hazards) texts() []string {
	texts := slices.Clone(h.expressions)
	for _, rule := range h.rules {
		texts = append(texts, rule.condition.String())
	}
	return texts
}

// refusesMidway tells a table that may have kept a block's first partitions when it refuses a row.
func (d *definition) refusesMidway() bool { return d.partitionKey != nil && len(d.hazards.texts()) > 0 }

var (
	// parsing matches the functions that throw on text which they cannot read.
	parsing = regexp.MustCompile(`^(_?CAST|accurateCast|parseDateTime(64|32)?(BestEffort(US)?|InJodaSyntax)?|IPv[46]StringToNum|UUIDStringToNum|` +
		`to(U?Int\d+|Float\d+|Decimal\d+|Bool|FixedString|UUID|IPv[46]|Date|Date32|DateTime|DateTime64|UnixTimestamp))$`)
	// extracting matches the functions that commonly pick such text out.
	extracting = regexp.MustCompile(`^(JSONExtract\w*|simpleJSON\w+|substring\w*|trim\w*|extract\w*|splitBy\w+|replace\w+|lower|upper|concat)$`)
	textType   = regexp.MustCompile(`String|JSON|Dynamic`)
	// guarding matches the functions that work out an argument only for some rows, or elements.
	guarding = regexp.MustCompile(`^(if|multiIf|and|or|caseWithExpression|array\w+|map\w+)$`)
)

// findHazards reads the table's elements and clauses, once its columns are known.
func (d *definition) findHazards(elements []sqltext.Expr, clauses map[string]sqltext.Expr) {
	d.addThrowing(clauses["ORDER"])
	d.addThrowing(clauses["PRIMARY"])
	// What follows GROUP BY is worked out only in merges.
	d.addThrowing(d.ttl.Clauses("GROUP")[""])
	for _, e := range elements {
		if e.At(0).Is("INDEX", "PROJECTION") {
			d.addThrowing(e[2:])
		}
		if kind := e.Clauses("TYPE")["TYPE"]; e.At(0).Is("INDEX") && kind.At(0).Is("vector_similarity") {
			if arguments := kind.At(1).Inside.Split(); len(arguments) > 2 {
				d.addRule("vector index", "length(%s) = %s", e[2:].Clauses("TYPE")[""], arguments[2])
			}
		}
	}
	for _, c := range d.columns {
		d.addThrowing(c.ttl)
		d.addNestedRule(c)
	}
	if len(d.engineArgs) == 0 {
		return
	}
	// A Replicated table's path and replica come first.
	own := slices.DeleteFunc(slices.Clone(d.engineArgs), func(e sqltext.Expr) bool { return e.At(0).Kind == sqltext.TermString })
	switch engine := clauses["ENGINE"].At(1).Text; {
	case strings.HasSuffix(engine, "CollapsingMergeTree") && len(own) == 1:
		d.addRule("sign", "%s IN (-1, 1)", own[0])
	case strings.HasSuffix(engine, "ReplacingMergeTree") && len(own) == 2:
		d.addRule("is_deleted", "%s IN (0, 1)", own[1])
	}
}

func (d *definition) addRule(name, format string, args ...any) {
	d.hazards.rules = append(d.hazards.rules, check{name: name, condition: sqltext.Parse(fmt.Sprintf(format, args...))})
}

// addNestedRule is for a member of a Nested column whose length a default may decide.
func (d *definition) addNestedRule(c columnDef) {
	isMember := func(o columnDef, group string) bool {
		return strings.HasPrefix(o.name, group+".") && strings.HasPrefix(o.typ, "Array(") && o.kind != "ALIAS" && o.kind != "EPHEMERAL"
	}
	group, _, _ := strings.Cut(c.name, ".")
	if len(c.value) == 0 || !isMember(c, group) {
		return
	}
	if i := slices.IndexFunc(d.columns, func(o columnDef) bool { return o.name != c.name && isMember(o, group) }); i >= 0 {
		d.addRule("Nested", "length(%s) = length(%s)", sqltext.Identifier(c.name), sqltext.Identifier(d.columns[i].name))
	}
}

// addThrowing takes the calls in e that parse a column's text, so that no keyword or aggregate
// around them has to be understood. It leaves out those that a condition may guard.
func (d *definition) addThrowing(e sqltext.Expr) {
	if slices.ContainsFunc(e, func(t sqltext.Term) bool { return t.Is("AND", "OR", "WHERE", "CASE") }) {
		return
	}
	for i, t := range e {
		if t.Kind != sqltext.TermGroup {
			continue
		}
		switch function := e.At(i - 1); {
		case function.IsCall() && guarding.MatchString(function.Text):
		case function.IsCall() && parsing.MatchString(function.Text) && d.isPlainText(t.Inside):
			d.hazards.expressions = append(d.hazards.expressions, e[i-1:i+1].String())
		default:
			d.addThrowing(t.Inside)
		}
	}
}

// isPlainText tells arguments that read a text column, and are sure to mean the same outside a
// projection, where a name may be an alias and a call an aggregate.
func (d *definition) isPlainText(arguments sqltext.Expr) bool {
	text := false
	for _, name := range arguments.Names() {
		c, ok := d.column(name)
		if !ok {
			return false
		}
		text = text || textType.MatchString(c.typ)
	}
	return text && !slices.ContainsFunc(arguments.Calls(), func(call string) bool { return !extracting.MatchString(call) })
}
