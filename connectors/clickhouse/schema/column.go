package schema

import (
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
)

// DefaultKind is the keyword before a column's expression. It is empty if the column has none.
type DefaultKind string

// The kinds, as SQL spells them.
const (
	Default      DefaultKind = "DEFAULT"
	Ephemeral    DefaultKind = "EPHEMERAL"
	Materialized DefaultKind = "MATERIALIZED"
	Alias        DefaultKind = "ALIAS"
)

// Column is one column of a Definition.
type Column struct {
	Name, Type string
	Kind       DefaultKind
	// Value is the expression after Kind.
	Value sqltext.Expr
	TTL   sqltext.Expr
}

// IsDerived reports whether only the server can give the column a value.
func (c Column) IsDerived() bool { return c.Kind == Materialized || c.Kind == Alias }

// IsStored reports whether the column's values are written to parts.
func (c Column) IsStored() bool { return c.Kind != Alias && c.Kind != Ephemeral }

// Declaration returns the SQL of the column's name and type.
func (c Column) Declaration() string { return sqltext.Identifier(c.Name) + " " + c.Type }

// String goes into digests that journals store, so its form must never change.
func (c Column) String() string {
	return c.Declaration() + " " + string(c.Kind) + " " + c.Value.String()
}

// CastSQL returns the SQL that casts a value to the column's type. For an empty value it gives the type's zero.
func (c Column) CastSQL(value string) string {
	if value == "" {
		return "defaultValueOfTypeName(" + sqltext.Literal(c.Type) + ")"
	}
	return "CAST(" + value + ", " + sqltext.Literal(c.Type) + ")"
}

var (
	// pureFunction matches conversions and constructors. A default that calls any other function is left to the
	// server, so that an unknown function is never mistaken for a constant.
	pureFunction = regexp.MustCompile(`^(_?CAST|array|tuple|map|emptyArray\w+|unhex|defaultValueOfTypeName|` +
		`to(U?Int\d+|Float\d+|Decimal\d+|Bool|String|FixedString|UUID|IPv[46]|Date|Date32|DateTime|DateTime64))$`)
	// timeConversion matches the functions that turn a time into a nearby one, so that 1970 stays about 1970.
	timeConversion = regexp.MustCompile(`^(to[A-Z]\w*|date_?[tT]runc|add[A-Z]\w*|_?CAST)$`)
	variableType   = regexp.MustCompile(`\b(JSON|Dynamic|Variant|AggregateFunction|Object)\b`)
)

// HasVariableEncoding reports whether the RowBinary form of a value depends on settings, or on how a part stores it.
func (c Column) HasVariableEncoding() bool { return variableType.MatchString(c.Type) }

// HasConstantDefault reports whether the column's default can be evaluated once and then used for every row.
func (c Column) HasConstantDefault() bool {
	isColumn := func(name string) bool { return name != "NULL" && name != "true" && name != "false" }
	return len(c.Value) > 0 && !c.IsDerived() && !c.HasVariableEncoding() &&
		callsOnly(c.Value, pureFunction) && !slices.ContainsFunc(c.Value.Names(), isColumn)
}

// ConversionSource returns the column that c's default reads, if the default only converts that one column.
func (d *Definition) ConversionSource(c Column) (string, bool) {
	names := c.Value.Names()
	if len(names) != 1 || !callsOnly(c.Value, timeConversion) {
		return "", false
	}
	_, ok := d.Column(names[0])
	return names[0], ok
}

// callsOnly reports whether every function that e calls matches the pattern.
func callsOnly(e sqltext.Expr, functions *regexp.Regexp) bool {
	return !slices.ContainsFunc(e.Calls(), func(call string) bool { return !functions.MatchString(call) })
}
