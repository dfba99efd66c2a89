package throws

import (
	"fmt"
	"regexp"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

var (
	// parsedType matches the types whose text can be converted with a function that gives NULL in place of an exception.
	parsedType      = regexp.MustCompile(`^(U?Int\d+|Float\d+|Decimal\d*|UUID|IPv[46]|Date|Date32|DateTime|DateTime64)$`)
	parsingFunction = regexp.MustCompile(`^parseDateTime(32|64)?(BestEffort(US)?|InJodaSyntax)?$`)
)

// conditionsOf returns the conditions under which a function throws, once its arguments have been evaluated.
func conditionsOf(function string, arguments []sqltext.Expr) []string {
	value := "(" + arguments[0].String() + ")"
	others := ""
	for _, argument := range arguments[1:] {
		others += ", " + argument.String()
	}
	typ, isConversion := strings.CutPrefix(function, "to")
	switch {
	case function == "throwIf":
		return []string{isTrue(arguments[0])}
	case len(arguments) == 2 && (function == "intDiv" || function == "modulo" || function == "positiveModulo"):
		return divisionByZero(arguments[0], arguments[1])
	case len(arguments) == 2 && function == "CAST" && arguments[1].At(0).Kind == sqltext.String:
		return castFails(value, sqltext.Parse(arguments[1][0].Text))
	case parsingFunction.MatchString(function):
		return []string{textFails(value, fmt.Sprintf("isNull(%sOrNull(toString(%s)%s))", function, value, others))}
	case function == "toDateTime" || function == "toDateTime64":
		// A setting can make these read more formats. It applies to CAST too, but not to their OrNull forms.
		nullable := "Nullable(" + typ + "(" + strings.TrimPrefix(others, ", ") + "))"
		return []string{parsingFails(value, typ, fmt.Sprintf("CAST(toString(%s), %s)", value, sqltext.Literal(nullable)))}
	case isConversion && parsedType.MatchString(typ):
		if typ == "Date" || typ == "Date32" {
			others = "" // Their OrNull forms take no time zone.
		}
		return []string{parsingFails(value, typ, fmt.Sprintf("%sOrNull(toString(%s)%s)", function, value, others))}
	}
	return nil
}

func divisionByZero(dividend, divisor sqltext.Expr) []string {
	if len(divisor.Names()) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("isNotNull(%s) AND (%s) = 0", dividend, divisor)}
}

func castFails(value string, typ sqltext.Expr) []string {
	if typ.At(0).Is("LowCardinality") {
		typ = typ.At(1).Inside
	}
	name, parameters := typ.At(0).Text, typ.At(1).Inside
	isNull := "isNull(" + value + ")"
	text := "toString(" + value + ")"
	switch {
	case name == "String" || name == "Bool":
		return []string{isNull}
	case name == "FixedString":
		return []string{isNull, textFails(value, fmt.Sprintf("length(%s) > %s", text, parameters))}
	case strings.HasPrefix(name, "Enum"):
		names := sqltext.Join(parameters.Split(), func(e sqltext.Expr) string { return e[:1].String() })
		return []string{isNull, textFails(value, fmt.Sprintf("%s NOT IN (%s) AND %s", text, names, isNoInteger(text)))}
	case parsedType.MatchString(name):
		orNull := fmt.Sprintf("CAST(%s, %s)", text, sqltext.Literal("Nullable("+typ.String()+")"))
		return []string{isNull, parsingFails(value, name, orNull)}
	}
	return nil
}

// parsingFails returns the condition for text that cannot be converted to a type. orNull is the conversion that gives
// NULL for it. That is stricter than the one which throws, so the texts on which they differ are left out.
func parsingFails(value, typ, orNull string) string {
	text := "toString(" + value + ")"
	condition := "isNull(" + orNull + ")"
	switch {
	case strings.Contains(typ, "Int"):
		condition += " AND " + isNoInteger(text)
	case strings.HasPrefix(typ, "DateTime"):
		// Some releases check no digits in a text that has the length of a date or a time.
		condition += " AND NOT match(" + text + ", '^[0-9].{9}$|^.{19}([.][0-9]*)?$')"
	}
	return textFails(value, condition)
}

// isNoInteger is false for a number of any size, since a conversion lets that overflow.
func isNoInteger(text string) string { return "NOT match(" + text + ", '^[+-]*[0-9]+$|^[+-]+$')" }

// textFails limits a condition to values that are text.
func textFails(value, condition string) string {
	const isText = `match(toTypeName(%[1]s), '^(LowCardinality.)?(Nullable.)?String') AND isNotNull(%[1]s) AND %[2]s`
	return fmt.Sprintf(isText, value, condition)
}
