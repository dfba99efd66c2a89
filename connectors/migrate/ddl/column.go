package ddl

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// Column is a column's definition in a CREATE TABLE.
type Column struct {
	Name string
	Type Tokens
	// Clauses is all that follows the type.
	Clauses Tokens
	// defaultKind is one of defaultKinds, or empty.
	defaultKind string
}

var (
	defaultKinds  = []string{"DEFAULT", "EPHEMERAL", "MATERIALIZED", "ALIAS"}
	columnClauses = slices.Concat(defaultKinds, []string{"COMMENT", "CODEC", "STATISTICS", "TTL", "SETTINGS", "PRIMARY"})
)

// ParseColumns reads what is in the brackets of a CREATE TABLE, and leaves out indexes, constraints and the like.
func ParseColumns(list Tokens) (columns []Column) {
	for _, item := range list.split() {
		// A column may be named like one of these keywords, so the keyword alone does not decide.
		afterName := item.from(2)
		isIndex := item[0].Is("INDEX") && afterName.index("TYPE") < len(afterName)
		isConstraintOrProjection := item[0].Is("CONSTRAINT", "PROJECTION") && len(afterName) > 0
		isPrimaryKey := item[0].Is("PRIMARY") && item.at(1).Is("KEY")
		if isIndex || isConstraintOrProjection || isPrimaryKey {
			continue
		}
		name, rest := item.cutDottedName()
		typeEnd := rest.index(columnClauses...)
		columns = append(columns, Column{
			Name:        name,
			Type:        rest[:typeEnd],
			Clauses:     rest[typeEnd:],
			defaultKind: strings.ToUpper(rest.at(rest.index(defaultKinds...)).Raw),
		})
	}
	return columns
}

// String returns the definition as SQL.
func (c Column) String() string {
	typeAndClauses := strings.TrimSpace(c.Type.String() + " " + c.Clauses.String())
	return strings.TrimSpace(sqltext.Identifier(c.Name) + " " + typeAndClauses)
}

// IsComputed reports whether the server computes the column, so that an insert cannot give it a value.
func (c Column) IsComputed() bool { return c.defaultKind == "MATERIALIZED" || c.defaultKind == "ALIAS" }

var (
	compositeType = regexp.MustCompile(`(?i)\b(Array|Map|Tuple|Nested|Point|Ring|(Multi)?(Polygon|LineString))\b`)
	// nullOrDynamicType matches the types that can hold NULL, or values of several types.
	nullOrDynamicType = regexp.MustCompile(`(?i)\b(Null|Nullable|Variant|Dynamic|JSON)\b`)
)

// IsComposite reports whether an insert gives the column values that are made of others, such as arrays.
func (c Column) IsComposite() bool {
	return !c.IsComputed() && compositeType.MatchString(c.Type.String())
}

// HasSpecialTextForm reports whether some of the column's values are written as text in a way that only ClickHouse
// has, such as ['a'].
func (c Column) HasSpecialTextForm() bool {
	return c.IsComposite() || nullOrDynamicType.MatchString(c.Type.String())
}

// StoresSameAs reports whether two columns store the same value for every input: they have no defaults,
// and their types differ at most in LowCardinality.
func (c Column) StoresSameAs(other Column) bool {
	return c.defaultKind == "" && other.defaultKind == "" && c.plainType() == other.plainType()
}

func (c Column) plainType() string {
	typ := c.Type
	if typ.at(0).Is("LowCardinality") {
		typ = typ.at(1).Inside
	}
	return strings.ReplaceAll(typ.String(), " ", "")
}
