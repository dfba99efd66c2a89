package clickhouse

import (
	"context"
	"net/url"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// usesType reports whether a type is, or holds, one of the named ones. A tuple's element may have
// such a name too, but then its type follows.
func usesType(typ sqltext.Expr, names ...string) (found bool) {
	typ.Each(func(e sqltext.Expr) {
		for i, t := range e {
			found = found || t.Is(names...) && !e.At(i+1).IsName()
		}
	})
	return found
}

const variantSetting = "allow_experimental_variant_type"

// typeSettings lists the settings that a query needs to name a type, though a table has it already.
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

const nullableTuple = "Nullable(Tuple)"

// allowTypes adds the settings that a query needs to name the types of some columns. It adds no
// others, since a server may forbid all that is experimental.
func (r *release) allowTypes(params url.Values, columns []columnDef) {
	allow := func(typ string) {
		for _, name := range typeSettings[typ] {
			if _, exists := r.profile[name]; exists {
				params.Set(name, "1")
			}
		}
	}
	for _, c := range columns {
		sqltext.Parse(c.typ).Each(func(e sqltext.Expr) {
			for i, t := range e {
				if t.Is("Nullable") && e.At(i+1).Inside.At(0).Is("Tuple", "Point") {
					allow(nullableTuple)
				} else if t.Kind == sqltext.TermWord {
					allow(t.Text)
				}
			}
		})
	}
}

// checkTypes refuses a block with a column that the release cannot read as Millrace writes it.
func (r *release) checkTypes(table dbname.Table, body column.Body) error {
	if !isEncoded(body) || atLeast(r.version, 24, 10) {
		return nil
	}
	if i := slices.IndexFunc(body.Columns, holdsJSON); i >= 0 {
		return fault.Setupf("column %s of %s is %s, which needs ClickHouse 24.10 or later, and the server is %s; "+
			"upgrade it, make the column a String, or set format=clickhouse:JSONEachRow",
			sqltext.Identifier(body.Columns[i].Name), table, body.Columns[i].Type, series(r.version))
	}
	return nil
}

// checkReadable finds out early if the release, or the user's profile, would refuse a block for its columns.
func (l TableState) checkReadable(ctx context.Context) error {
	if l.endpoint.opts.ServerParses {
		return nil
	}
	// Messages need not feed a column that the server can compute.
	fed := slices.DeleteFunc(slices.Clone(l.Table.Columns), func(d column.Def) bool { return d.Default == column.DefaultComputed })
	if err := l.release.checkTypes(l.Table.Name, column.Body{Format: column.Native, Columns: fed}); err != nil {
		return err
	}
	return l.endpoint.trySettings(ctx, l.release.settingsFor(column.Body{Format: column.RowWise, Columns: l.Table.Columns}))
}

// creatable returns columns of types that the user may create. Where Variant is off, as it is by
// default before 25.3, text takes its place.
func (r *release) creatable(columns []column.Def) []column.Def {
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
	return variantsAsText(typ[:start] + "Nullable(String)" + typ[start+len(variant.String()):])
}
