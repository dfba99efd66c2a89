package protobuf

import (
	"strings"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/logical"
)

// wellKnownType says which single value a well-known message stands for.
type wellKnownType uint8

const (
	ordinary wellKnownType = iota
	wrapper
	jsonValue
	timestamp
	duration
	date
	timeOfDay
	decimal
)

// wellKnownTypes is keyed by a message's name and the kinds of its fields, since a schema may reuse a name.
var wellKnownTypes = map[string]wellKnownType{
	"google.protobuf.DoubleValue double":                            wrapper,
	"google.protobuf.FloatValue float":                              wrapper,
	"google.protobuf.Int64Value int64":                              wrapper,
	"google.protobuf.UInt64Value uint64":                            wrapper,
	"google.protobuf.Int32Value int32":                              wrapper,
	"google.protobuf.UInt32Value uint32":                            wrapper,
	"google.protobuf.BoolValue bool":                                wrapper,
	"google.protobuf.StringValue string":                            wrapper,
	"google.protobuf.BytesValue bytes":                              wrapper,
	"google.protobuf.FieldMask []string":                            wrapper,
	"google.protobuf.Struct []message":                              wrapper,
	"google.protobuf.ListValue []message":                           wrapper,
	"google.type.Decimal string":                                    wrapper,
	"google.protobuf.Value enum double string bool message message": jsonValue,
	"google.protobuf.Timestamp int64 int32":                         timestamp,
	"google.protobuf.Duration int64 int32":                          duration,
	"google.type.Date int32 int32 int32":                            date,
	"google.type.TimeOfDay int32 int32 int32 int32":                 timeOfDay,
	"confluent.type.Decimal bytes uint32 int32":                     decimal,
}

// recognise reports whether the message is well known, and then sets its column type.
func (m *message) recognise(columns []logical.Field) bool {
	var signature strings.Builder
	signature.WriteString(m.name)
	for _, f := range m.fields {
		signature.WriteByte(' ')
		if f.repeated {
			signature.WriteString("[]")
		}
		signature.WriteString(f.kind.String())
	}
	m.wellKnown = wellKnownTypes[signature.String()]
	switch m.wellKnown {
	case wrapper:
		if m.fields[0].message == nil {
			m.column = columns[0].Type
		}
	case timestamp:
		m.column = logical.Time{Kind: format.Instant, Unit: format.Nanos}.Type()
	case duration, timeOfDay:
		m.column = logical.Time{Kind: format.Clock}.Type()
	case date:
		m.column = logical.Time{Kind: format.Date}.Type()
	default:
	}
	return m.wellKnown != ordinary
}

// addWellKnown adds the value of a well-known message whose slots start at base.
func (r *reader) addWellKnown(name string, m *message, base int) error {
	slots := r.slots[base:]
	small := func(i int) int { return int(int32(slots[i].bits)) }
	switch m.wellKnown {
	case wrapper:
		if f := &m.fields[0]; !f.repeated && f.message == nil {
			v := format.Value{Meaning: format.Wrapped}
			r.scalar(&v, f, slots[0].bits)
			return r.out.Add(name, v)
		}
		return r.addField(name, &m.fields[0], slots[0])
	case jsonValue:
		for i := 1; i < len(m.fields); i++ {
			if slots[i].first != 0 {
				return r.addField(name, &m.fields[i], slots[i])
			}
		}
		return r.out.Add(name, format.Value{})
	case timestamp:
		return r.addTime(name, format.Value{Kind: format.Instant}, int64(slots[0].bits), small(1))
	case duration:
		return r.addTime(name, format.Value{Kind: format.Clock}, int64(slots[0].bits), small(1))
	case timeOfDay:
		seconds := int64(small(0))*3600 + int64(small(1))*60 + int64(small(2))
		return r.addTime(name, format.Value{Kind: format.Clock, Meaning: format.OfDay}, seconds, small(3))
	case date:
		return r.addDate(name, small(0), small(1), small(2))
	default:
		return r.out.AddDecimal(name, r.bytes(slots[0].bits), small(2))
	}
}

func (r *reader) addTime(name string, v format.Value, seconds int64, nanos int) error {
	// Ten thousand years, the most that either type is defined for.
	const maxSeconds = 315_576_000_000
	if nanos <= -1e9 || nanos >= 1e9 || seconds < -maxSeconds || seconds > maxSeconds {
		return fault.Badf("field %q: %d seconds and %d nanoseconds are not a valid time; check the producer's units",
			name, seconds, nanos)
	}
	if nanos < 0 {
		seconds, nanos = seconds-1, nanos+1e9
	}
	v.Scale, v.N, v.Nanos = uint8(format.Nanos), seconds, uint32(nanos)
	return r.out.Add(name, v)
}

func (r *reader) addDate(name string, year, month, day int) error {
	if year == 0 && month == 0 && day == 0 {
		return r.out.Add(name, format.Value{})
	}
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if y, m, d := t.Date(); y != year || int(m) != month || d != day || year < 1 {
		return fault.Badf("field %q: year %d, month %d and day %d are not a whole date", name, year, month, day)
	}
	return r.out.Add(name, format.OfDate(t.Unix()/86400))
}
