package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// WriteChecks are the ways in which a table can reject a row, other than its constraints, defaults and partition
// key. The server evaluates most of them only while it writes a part.
type WriteChecks struct {
	// Expressions may throw an exception for some values.
	Expressions []string
	// Rules must be true for each row.
	Rules []Check
}

// Texts returns the SQL of the expressions and rules.
func (w WriteChecks) Texts() []string {
	texts := slices.Clone(w.Expressions)
	for _, rule := range w.Rules {
		texts = append(texts, rule.Condition.String())
	}
	return texts
}

// MayRejectMidway reports whether the table may already have written a block's first partitions when it rejects a row.
func (d *Definition) MayRejectMidway() bool {
	return d.PartitionKey != nil && len(d.WriteChecks.Texts()) > 0
}

var (
	// parsingFunction matches the functions that throw on text which they cannot read.
	parsingFunction = regexp.MustCompile(`^(_?CAST|accurateCast|` +
		`parseDateTime(64|32)?(BestEffort(US)?|InJodaSyntax)?|IPv[46]StringToNum|UUIDStringToNum|` +
		`to(U?Int\d+|Float\d+|Decimal\d+|Bool|FixedString|UUID|IPv[46]|Date|Date32|DateTime|DateTime64|` +
		`UnixTimestamp))$`)
	// extractingFunction matches the functions that are commonly used to extract such text.
	extractingFunction = regexp.MustCompile(
		`^(JSONExtract\w*|simpleJSON\w+|substring\w*|trim\w*|extract\w*|splitBy\w+|replace\w+|lower|upper|concat)$`)
	// conditionalFunction matches the functions that evaluate an argument only for some rows or elements.
	conditionalFunction = regexp.MustCompile(`^(if|multiIf|and|or|caseWithExpression|array\w+|map\w+)$`)
	textType            = regexp.MustCompile(`String|JSON|Dynamic`)
)

// findWriteChecks reads the table's elements and clauses. The columns must be known already.
// The order of what it finds goes into a digest that journals store.
func (d *Definition) findWriteChecks(elements []sqltext.Expr, clauses map[string]sqltext.Expr) {
	d.addParsingCalls(clauses["ORDER"])
	d.addParsingCalls(clauses["PRIMARY"])
	// What follows GROUP BY in a TTL is evaluated only in merges.
	d.addParsingCalls(d.TTL.Clauses("GROUP")[""])
	for _, e := range elements {
		if e.At(0).Is("INDEX", "PROJECTION") {
			d.addParsingCalls(e[2:])
		}
		if kind := e.Clauses("TYPE")["TYPE"]; e.At(0).Is("INDEX") && kind.At(0).Is("vector_similarity") {
			if arguments := kind.At(1).Inside.Split(); len(arguments) > 2 {
				vector := e[2:].Clauses("TYPE")[""]
				dimensions := arguments[2]
				d.addRule("vector index", "length(%s) = %s", vector, dimensions)
			}
		}
	}
	for _, c := range d.Columns {
		d.addParsingCalls(c.TTL)
		d.addNestedRule(c)
	}
	d.addEngineRule(clauses["ENGINE"].At(1).Text)
}

func (d *Definition) addRule(name, template string, args ...any) {
	rule := Check{Name: name, Condition: sqltext.Parse(fmt.Sprintf(template, args...))}
	d.WriteChecks.Rules = append(d.WriteChecks.Rules, rule)
}

// addEngineRule adds the rule for a column that the engine reads as a sign or as a deletion mark.
func (d *Definition) addEngineRule(engine string) {
	// The string arguments are a Replicated table's path and replica. The others name columns.
	isString := func(e sqltext.Expr) bool { return e.At(0).Kind == sqltext.String }
	columns := slices.DeleteFunc(slices.Clone(d.EngineArgs), isString)
	switch {
	case strings.HasSuffix(engine, "CollapsingMergeTree") && len(columns) == 1:
		d.addRule("sign", "%s IN (-1, 1)", columns[0])
	case strings.HasSuffix(engine, "ReplacingMergeTree") && len(columns) == 2:
		d.addRule("is_deleted", "%s IN (0, 1)", columns[1])
	}
}

// addNestedRule adds the rule that the arrays of a Nested column have equal lengths, if c is one with a default.
func (d *Definition) addNestedRule(c Column) {
	nested, _, _ := strings.Cut(c.Name, ".")
	isMember := func(other Column) bool {
		return strings.HasPrefix(other.Name, nested+".") && strings.HasPrefix(other.Type, "Array(") && other.IsStored()
	}
	if len(c.Value) == 0 || !isMember(c) {
		return
	}
	for _, other := range d.Columns {
		if other.Name != c.Name && isMember(other) {
			d.addRule("Nested", "length(%s) = length(%s)", sqltext.Identifier(c.Name), sqltext.Identifier(other.Name))
			return
		}
	}
}

// addParsingCalls adds the calls in e that parse the text of a column. Taking only these calls avoids having to parse
// the keywords and aggregates around them. A call that a condition may guard is left out.
func (d *Definition) addParsingCalls(e sqltext.Expr) {
	if slices.ContainsFunc(e, func(t sqltext.Term) bool { return t.Is("AND", "OR", "WHERE", "CASE") }) {
		return
	}
	for i, t := range e {
		function := e.At(i - 1)
		isConditional := function.IsCall() && conditionalFunction.MatchString(function.Text)
		if t.Kind != sqltext.Group || isConditional {
			continue
		}
		if function.IsCall() && parsingFunction.MatchString(function.Text) && d.readsTextColumn(t.Inside) {
			d.WriteChecks.Expressions = append(d.WriteChecks.Expressions, e[i-1:i+1].String())
		} else {
			d.addParsingCalls(t.Inside)
		}
	}
}

// readsTextColumn reports whether the arguments read a text column, and are sure to mean the same in a plain SELECT.
// In a projection they may not, because a name can be an alias and a call can be an aggregate.
func (d *Definition) readsTextColumn(arguments sqltext.Expr) bool {
	readsText := false
	for _, name := range arguments.Names() {
		c, ok := d.Column(name)
		if !ok {
			return false
		}
		readsText = readsText || textType.MatchString(c.Type)
	}
	return readsText && callsOnly(arguments, extractingFunction)
}
