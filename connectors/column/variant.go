package column

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"millrace/connectors/format"
)

const nullVariant = 255

// preferredFamilies lists, for each kind of value, the type families that store it without changing its meaning, the
// best first.
var preferredFamilies = [format.Object + 1][]family{
	format.Bool:    {boolFamily},
	format.Int:     {integerFamily, decimalFamily, floatFamily},
	format.Uint:    {integerFamily, decimalFamily, floatFamily},
	format.Decimal: {floatFamily, decimalFamily, integerFamily},
	format.Number:  {integerFamily, floatFamily, decimalFamily},
	format.Float32: {floatFamily, decimalFamily},
	format.Float64: {floatFamily, decimalFamily},
	format.Symbol:  {enumFamily},
	format.Instant: {instantFamily},
	format.Local:   {instantFamily},
	format.Clock:   {clockFamily},
	format.Date:    {dateFamily, instantFamily},
	format.Array:   {arrayFamily, tupleFamily},
	format.Object:  {jsonFamily, mapFamily, tupleFamily},
}

// variantType returns a Variant. A value goes to the first member that accepts it. The members of its preferred
// families are tried first, from the widest down, then String, and then the rest.
func variantType(members []*colType) *colType {
	var orders [len(preferredFamilies)][]int
	for valueKind, families := range preferredFamilies {
		orders[valueKind] = preference(members, families)
	}
	// A decimal that a schema declared should not lose digits by becoming a float.
	decimalOrder := preference(members, []family{decimalFamily, floatFamily})
	text := slices.ContainsFunc(members, func(typ *colType) bool { return typ.allowsEmpty })
	typ := compositeType(colType{shape: variantShape, allowsEmpty: text, nullable: true}, members...)
	typ.put = func(b *buffer, v *format.Value) error {
		order := orders[v.Kind]
		if isSchemaDecimal(v) {
			order = decimalOrder
		}
		asNull := false
		for _, member := range order {
			err := b.putMember(member, v)
			if err == nil || errors.Is(err, errTooLarge) {
				return err
			}
			asNull = asNull || isAsNull(err)
		}
		if asNull {
			return errAsNull
		}
		return b.reject(v, "none of its types takes it")
	}
	typ.usesOverflow = false
	return typ
}

// preference returns the indexes of the members, in the order in which to try them.
func preference(members []*colType, families []family) []int {
	families = append(slices.Clone(families), stringFamily)
	rank := func(member int) uint { return uint(slices.Index(families, members[member].family)) } // -1 comes last
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(members[b].width, members[a].width))
	})
	return order
}

// isSchemaDecimal reports whether a schema declared v as a decimal, as opposed to a number that was written with a
// point.
func isSchemaDecimal(v *format.Value) bool {
	return (v.Kind == format.Decimal && v.S == "") || (v.Kind == format.Number && v.Scale > 0)
}

// putMember writes v as one member of a Variant. After an error, the buffer is as it was before.
func (b *buffer) putMember(member int, v *format.Value) error {
	child := b.children[member]
	row := child.len()
	ignored := len(b.state.ignored)
	if err := b.state.charge(child.typ.zeroSize); err != nil {
		return err
	}
	if err := child.typ.put(child, v); err != nil {
		child.truncate(row)
		b.state.ignored = slices.Delete(b.state.ignored, ignored, len(b.state.ignored))
		return err
	}
	b.data = append(b.data, byte(member))
	b.ends = append(b.ends, uint32(row))
	return nil
}

// geometries are the members of Geometry, in the server's order.
var geometries = []string{"LineString", "MultiLineString", "MultiPolygon", "Point", "Polygon", "Ring"}

// geometryType returns Geometry. It accepts only GeoJSON, because bare coordinates do not distinguish a line from a
// ring.
func geometryType(members []*colType) *colType {
	typ := compositeType(colType{shape: variantShape, nullable: true}, members...)
	typ.put = func(b *buffer, v *format.Value) error {
		if v.Kind != format.Object {
			return b.putEmbedded(v, `GeoJSON, such as {"type":"Point","coordinates":[1,2]}`)
		}
		if name, coordinates := v.Field("type"), v.Field("coordinates"); name != nil && coordinates != nil {
			if member := slices.Index(geometries, name.S); member >= 0 {
				return b.putMember(member, coordinates)
			}
		}
		return b.reject(v, `it needs "coordinates" and a "type" out of `+strings.Join(geometries, ", "))
	}
	return typ
}
