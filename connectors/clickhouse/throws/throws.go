// Package throws rewrites an expression to the conditions under which the server would throw an exception for it. One
// query can then name all such rows of a block, where an exception names none.
//
// It reads SQL as the server prints it, with brackets around each operand that has an operator of its own. It leaves
// out what it does not know. It does not know types or settings either, so a caller must confirm each cause with a row.
package throws

import (
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
)

// Cause is one way in which an expression can throw.
type Cause struct {
	// Expression is the part that throws.
	Expression string
	// Condition is the SQL that is true for a row for which it does. It may be NULL for the others.
	Condition string
}

// Causes returns the causes of a list of expressions without aliases, in the order of evaluation. A condition may
// itself throw for a row that meets an earlier one.
func Causes(list sqltext.Expr) (causes []Cause) {
	for _, e := range list.Split() {
		causes = append(causes, causesOf(e)...)
	}
	return causes
}

// Where returns the causes of an expression that is evaluated only for the rows that meet a condition.
func Where(condition sqltext.Expr, causes []Cause) []Cause { return guarded(isTrue(condition), causes) }

func isTrue(e sqltext.Expr) string { return "ifNull((" + e.String() + ") != 0, 0)" }

func isFalse(e sqltext.Expr) string { return "ifNull((" + e.String() + ") = 0, 0)" }

func guarded(guard string, causes []Cause) []Cause {
	for i, c := range causes {
		causes[i].Condition = guard + " AND (" + c.Condition + ")"
	}
	return causes
}

func causesOf(e sqltext.Expr) (causes []Cause) {
	if _, _, isLambda := cutLambda(e); isLambda || isSubquery(e) {
		return nil
	}
	if i := index(e, "OR"); i > 0 {
		return append(causesOf(e[:i]), guarded(isFalse(e[:i]), causesOf(e[i+1:]))...)
	}
	if i := index(e, "AND"); i > 0 {
		return append(causesOf(e[:i]), Where(e[:i], causesOf(e[i+1:]))...)
	}
	for i, t := range e {
		switch {
		case t.Kind != sqltext.Group || isSubquery(t.Inside):
		case t.Text == "(" && e.At(i-1).IsCall():
			causes = append(causes, causesOfCall(e[i-1:i+1])...)
		default:
			causes = append(causes, Causes(t.Inside)...)
		}
	}
	if i := index(e, "%"); i > 0 {
		for _, condition := range divisionByZero(e[:i], e[i+1:]) {
			causes = append(causes, Cause{Expression: e.String(), Condition: condition})
		}
	}
	return causes
}

var (
	// mayShortCircuit matches the other functions that may evaluate all but their first argument for only some rows.
	mayShortCircuit = regexp.MustCompile(`(?i)^(and|or|caseWith\w+|transform|coalesce|ifNull|dictGet\w*OrDefault)$`)
	// mapsEveryElement matches the functions that apply their lambda to all elements of their arrays.
	mapsEveryElement = regexp.MustCompile(`^array(Map|Filter|Sum|Min|Max|Avg|Count|Sort)$`)
)

func causesOfCall(call sqltext.Expr) (causes []Cause) {
	function, arguments := call[0].Text, call[1].Inside.Split()
	switch {
	case len(arguments) == 0:
		return nil
	case function == "if" || function == "multiIf":
		return causesOfBranches(arguments)
	case mayShortCircuit.MatchString(function):
		return causesOf(arguments[0])
	}
	causes = Causes(call[1].Inside)
	if parameters, body, ok := cutLambda(arguments[0]); ok && mapsEveryElement.MatchString(function) {
		arrays := sqltext.Join(arguments[1:], sqltext.Expr.String)
		for _, c := range causesOf(body) {
			c.Condition = "arrayExists(" + parameters.String() + " -> ifNull(" + c.Condition + ", 0), " + arrays + ")"
			causes = append(causes, c)
		}
	}
	for _, condition := range conditionsOf(function, arguments) {
		causes = append(causes, Cause{Expression: call.String(), Condition: condition})
	}
	return causes
}

// causesOfBranches takes the arguments of if or multiIf: pairs of a condition and a value, and then a last value.
func causesOfBranches(arguments []sqltext.Expr) []Cause {
	if len(arguments) < 3 {
		return causesOf(arguments[0])
	}
	condition := arguments[0]
	return slices.Concat(
		causesOf(condition),
		Where(condition, causesOf(arguments[1])),
		guarded("NOT "+isTrue(condition), causesOfBranches(arguments[2:])),
	)
}

// Branches returns the parts of a list of expressions, outside lambdas and subqueries, that a SELECT may evaluate for
// only some rows.
func Branches(list sqltext.Expr) (branches []string) {
	if isSubquery(list) {
		return nil
	}
	for _, e := range list.Split() {
		if _, _, isLambda := cutLambda(e); isLambda {
			continue
		}
		for i, t := range e {
			switch previous := e.At(i - 1); {
			case previous.Is("AND", "OR") && t.Kind == sqltext.Group:
				branches = append(branches, e[i:i+1].String())
			case previous.Is("AND", "OR") && t.IsCall():
				branches = append(branches, e[i:i+2].String())
			case previous.IsCall() && previous.Is("if", "multiIf"):
				for _, argument := range t.Inside.Split() {
					branches = append(branches, argument.String())
				}
			}
			branches = append(branches, Branches(t.Inside)...)
		}
	}
	return branches
}

func index(e sqltext.Expr, keyword string) int {
	return slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Is(keyword) })
}

func isSubquery(e sqltext.Expr) bool { return e.At(0).Is("SELECT", "WITH") }

func cutLambda(e sqltext.Expr) (parameters, body sqltext.Expr, ok bool) {
	// Some releases print brackets around a lambda that is an argument.
	if len(e) == 1 && e[0].Kind == sqltext.Group {
		e = e[0].Inside
	}
	if !e.At(1).Is("-") || !e.At(2).Is(">") {
		return nil, nil, false
	}
	return e[:1], e[3:], true
}
