package settings

import (
	"net/url"
	"slices"

	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

const (
	variantSetting = "allow_experimental_variant_type"
	nullableTuple  = "Nullable(Tuple)"
)

// typeSettings lists the settings that a query needs in order to name a type, even if a table already has that type.
var typeSettings = map[string][]string{
	"LowCardinality": {"allow_suspicious_low_cardinality_types"},
	"FixedString":    {"allow_suspicious_fixed_string_types"},
	"Variant":        {"allow_suspicious_variant_types", variantSetting},
	"Geometry":       {"allow_suspicious_variant_types"},
	"Dynamic":        {"allow_experimental_dynamic_type"},
	"JSON":           {"allow_experimental_json_type"},
	"Object":         {"allow_experimental_object_type"},
	"BFloat16":       {"allow_experimental_bfloat16_type"},
	"QBit":           {"allow_experimental_qbit_type"},
	"Time":           {"allow_experimental_time_time64_type"},
	"Time64":         {"allow_experimental_time_time64_type"},
	nullableTuple:    {"allow_experimental_nullable_tuple_type"},
}

// AllowTypes adds the settings that a query needs in order to name the types of these columns. It adds no others,
// because a server may forbid everything that is experimental.
func (r *Release) AllowTypes(params url.Values, columns []schema.Column) {
	allow := func(typ string) {
		for _, name := range typeSettings[typ] {
			if _, exists := r.profile[name]; exists {
				params.Set(name, "1")
			}
		}
	}
	for _, c := range columns {
		sqltext.Parse(c.Type).Each(func(e sqltext.Expr) {
			for i, t := range e {
				if t.Is("Nullable") && e.At(i+1).Inside.At(0).Is("Tuple", "Point") {
					allow(nullableTuple)
				} else if t.Kind == sqltext.Word {
					allow(t.Text)
				}
			}
		})
	}
}

// CheckTypes refuses a block with a column that the release cannot read in the way that Millrace writes it.
func (r *Release) CheckTypes(table dbname.Table, body column.Body) error {
	if !IsEncoded(body) || AtLeast(r.Version, 24, 10) {
		return nil
	}
	if i := slices.IndexFunc(body.Columns, holdsJSON); i >= 0 {
		return fault.Setupf("column %s of %s is %s, which needs ClickHouse 24.10 or later, and the server is %s; "+
			"upgrade it, make the column a String, or set format=clickhouse:JSONEachRow",
			sqltext.Identifier(body.Columns[i].Name), table, body.Columns[i].Type, Series(r.Version))
	}
	return nil
}

// holdsJSON reports whether a column's type is or contains JSON, or Dynamic, which stores an object as JSON.
func holdsJSON(d column.Def) (found bool) {
	sqltext.Parse(d.Type).Each(func(e sqltext.Expr) {
		for i, t := range e {
			// A word that is followed by a type is the name of a tuple's element.
			found = found || (t.Is("JSON", "Dynamic") && !e.At(i+1).IsName())
		}
	})
	return found
}

// Creatable returns the columns with types that the user may create. Where Variant is turned off, as it is by default
// before 25.3, Nullable(String) takes its place.
func (r *Release) Creatable(columns []column.Def) []column.Def {
	if r.profile[variantSetting] != "0" {
		return columns
	}
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Type = variantsAsText(columns[i].Type)
	}
	return columns
}

func variantsAsText(typ string) string {
	var variant sqltext.Expr
	sqltext.Parse(typ).Each(func(e sqltext.Expr) {
		if i := slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Is("Variant") && t.IsCall() }); i >= 0 {
			variant = e[i : i+2]
		}
	})
	if variant == nil {
		return typ
	}
	start := len(typ) - len(variant[0].Source)
	end := start + len(variant.String())
	return variantsAsText(typ[:start] + "Nullable(String)" + typ[end:])
}
