package column

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"millrace/connectors/format"
)

const nullVariant = 255

// suited lists, for each kind of value, the families that hold it as what it is.
var suited = [format.Object + 1][]family{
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

// variantKind gives a value to the first member that takes it: those that suit its kind, widest
// first, then String, then the rest.
func variantKind(members []*kind) *kind {
	var orders [len(suited)][]int
	for valueKind, families := range suited {
		orders[valueKind] = preference(members, families)
	}
	// A decimal from a schema is not to become a float.
	decimalOrder := preference(members, []family{decimalFamily, floatFamily})
	text := slices.ContainsFunc(members, func(k *kind) bool { return k.text })
	k := around(kind{shape: variantShape, text: text, nullable: true, put: func(b *buffer, v *format.Value) error {
		order := orders[v.Kind]
		if schemaDecimal(v) {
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
		return b.refuse(v, "none of its types takes it")
	}}, members...)
	k.bounded = false
	return k
}

func preference(members []*kind, families []family) []int {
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

// schemaDecimal tells a decimal that a schema declared from a number that was written with a point.
func schemaDecimal(v *format.Value) bool {
	return v.Kind == format.Decimal && v.S == "" || v.Kind == format.Number && v.Scale > 0
}

// putMember writes v as one member, or leaves no trace.
func (b *buffer) putMember(member int, v *format.Value) error {
	kid := b.kids[member]
	row, ignored := kid.len(), len(b.notes.ignored)
	if err := b.notes.claim(kid.kind.floor); err != nil {
		return err
	}
	if err := kid.kind.put(kid, v); err != nil {
		kid.cut(row)
		b.notes.ignored = slices.Delete(b.notes.ignored, ignored, len(b.notes.ignored))
		return err
	}
	b.data, b.ends = append(b.data, byte(member)), append(b.ends, uint32(row))
	return nil
}

// geometries are the members of Geometry, in the server's order.
var geometries = []string{"LineString", "MultiLineString", "MultiPolygon", "Point", "Polygon", "Ring"}

// geometryKind takes GeoJSON, because bare coordinates do not tell a line from a ring.
func geometryKind(members []*kind) *kind {
	return around(kind{shape: variantShape, nullable: true, put: func(b *buffer, v *format.Value) error {
		if v.Kind != format.Object {
			return b.putEmbedded(v, `GeoJSON, such as {"type":"Point","coordinates":[1,2]}`)
		}
		if name, coordinates := v.Field("type"), v.Field("coordinates"); name != nil && coordinates != nil {
			if member := slices.Index(geometries, name.S); member >= 0 {
				return b.putMember(member, coordinates)
			}
		}
		return b.refuse(v, `it needs "coordinates" and a "type" out of `+strings.Join(geometries, ", "))
	}}, members...)
}
