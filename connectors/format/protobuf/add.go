package protobuf

import (
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// maxDepth allows for google.protobuf.Struct, which takes three messages for each level.
const maxDepth = 3 * format.MaxDepth

// row adds the message that data holds.
func (r *reader) row(m *message, data []byte, out *format.Builder) error {
	r.data = data
	r.out = out
	r.slots = r.slots[:0]
	r.depth = 0
	r.unknown = 0
	r.declaring = false
	r.occurrences = append(r.occurrences[:0], occurrence{}, occurrence{bits: span(0, len(data))})
	out.Schema = m.columns
	err := r.addMessage("", m, 1, 1)
	r.data = nil
	if cap(r.occurrences)+cap(r.slots) > maxKeptEntries {
		r.occurrences, r.slots = nil, nil
	}
	return err
}

// addMessage adds the message that a chain of occurrences makes up.
func (r *reader) addMessage(name string, m *message, first, last int32) error {
	r.depth++
	if r.depth > maxDepth {
		return fault.Badf("the message is nested more than %d levels deep; flatten it", format.MaxDepth)
	}
	base := r.open(m)
	occurrences := len(r.occurrences)
	for p := first; p != 0 && p <= last; p = r.occurrences[p].next {
		if err := r.scan(m, base, r.occurrences[p].bits); err != nil {
			return err
		}
	}
	var err error
	if m.wellKnown == ordinary {
		err = r.addObject(name, m, base)
	} else {
		err = r.addWellKnown(name, m, base)
	}
	r.slots = r.slots[:base]
	r.occurrences = r.occurrences[:occurrences]
	r.depth--
	return err
}

func (r *reader) addObject(name string, m *message, base int) error {
	mark, err := r.out.Open(name, format.Object)
	absent := 0
	for i := 0; i < len(m.fields) && err == nil; i++ {
		switch f, s := &m.fields[i], r.slots[base+i]; {
		case s.first != 0 && f.oneof != 0:
			err = r.addMember(m.oneofOf(f), f, s)
		case s.first != 0 && !f.repeated && f.message == nil:
			err = r.addScalar(f.name, f, s.bits)
		case s.first == 0 && !f.repeated && f.unset.Kind == format.Null:
			absent++
			if f.shadows || r.declaring {
				err = r.out.Add(f.declared, format.Value{Meaning: format.Declared, Synthetic: true, S: f.inner})
			}
		default:
			err = r.addField(f.name, f, s)
		}
	}
	if err == nil && r.depth == 1 {
		err = r.finishRow(m, absent)
	}
	if err != nil {
		return err
	}
	if object := r.out.Close(mark); absent > 0 {
		object.Meaning = format.Sparse
	}
	return nil
}

// addMember adds the member of a oneof that is set.
func (r *reader) addMember(o *oneof, f *field, s slot) error {
	if o.group == "" {
		declared := format.Value{Meaning: format.Declared, Synthetic: true, N: 1, S: f.name}
		if err := r.out.Add(o.declared, declared); err != nil {
			return err
		}
		return r.addField(f.name, f, s)
	}
	mark, err := r.out.Open(o.group, format.Object)
	if err == nil {
		err = r.addField(f.name, f, s)
	}
	if err == nil {
		r.out.Close(mark).Meaning = format.Oneof
	}
	return err
}

// finishRow adds a field that the schema lacks under its number, so that it counts as an unknown field. It gives
// nulls to a row with nothing set, because a row without fields would be refused as meant for another table.
func (r *reader) finishRow(m *message, absent int) error {
	if r.unknown != 0 {
		start := len(r.out.Scratch)
		r.out.Scratch = strconv.AppendUint(append(r.out.Scratch, '#'), r.unknown, 10)
		return r.out.Add(format.View(r.out.Scratch[start:]), format.Value{})
	}
	if absent == 0 {
		r.out.Shape = m.shape
	}
	if absent < len(m.fields) {
		return nil
	}
	var err error
	for i := 0; i < len(m.fields) && err == nil; i++ {
		if f := &m.fields[i]; f.oneof == 0 || m.oneofOf(f).group == "" {
			err = r.out.Add(f.name, format.Value{})
		}
	}
	for i := 0; i < len(m.oneofs) && err == nil; i++ {
		if group := m.oneofs[i].group; group != "" {
			err = r.out.Add(group, format.Value{})
		}
	}
	return err
}

func (r *reader) addField(name string, f *field, s slot) error {
	switch {
	case f.repeated:
		return r.addList(name, f, s.first)
	case s.first == 0:
		return r.out.Add(name, f.unset)
	case f.message != nil:
		return r.addMessage(name, f.message, s.first, s.last)
	}
	return r.addScalar(name, f, s.bits)
}

func (r *reader) addList(name string, f *field, first int32) error {
	declaring := r.declaring
	kind, meaning := format.Array, format.Meaning(0)
	if f.isMap {
		kind, meaning = format.Object, format.Entries
	}
	mark, err := r.out.Open(name, kind)
	for p := first; p != 0 && err == nil; p = r.occurrences[p].next {
		switch bits := r.occurrences[p].bits; {
		case f.isMap:
			err = r.addEntry(f.message, bits)
		case f.message != nil:
			r.declaring = p == first
			err = r.addMessage("", f.message, p, p)
			r.declaring = declaring
		case r.occurrences[p].packed:
			err = r.addPacked(f, r.bytes(bits))
		default:
			err = r.addScalar("", f, bits)
		}
	}
	if err == nil {
		r.out.Close(mark).Meaning = meaning
	}
	return err
}

func (r *reader) addPacked(f *field, data []byte) (err error) {
	for at := 0; at < len(data) && err == nil; {
		var bits uint64
		if bits, at = wireValue(data, at, 0, f.wire); at < 0 {
			return malformed("the last element of field %q is cut off", f.name)
		}
		err = r.addScalar("", f, bits)
	}
	return err
}

// addEntry adds a map's value under the text of its key.
func (r *reader) addEntry(entry *message, within uint64) error {
	r.depth++
	base := r.open(entry)
	occurrences := len(r.occurrences)
	err := r.scan(entry, base, within)
	if err != nil {
		return err
	}
	var key format.Value
	r.scalar(&key, &entry.fields[0], r.slots[base].bits)
	if key.Kind != format.Text {
		start := len(r.out.Scratch)
		r.out.Scratch = key.AppendText(r.out.Scratch)
		key.S = format.View(r.out.Scratch[start:])
	}
	if value, s := &entry.fields[1], r.slots[base+1]; value.message != nil {
		err = r.addMessage(key.S, value.message, s.first, s.last)
	} else {
		err = r.addField(key.S, value, s)
	}
	r.slots = r.slots[:base]
	r.occurrences = r.occurrences[:occurrences]
	r.depth--
	return err
}

func (r *reader) addScalar(name string, f *field, bits uint64) error {
	v := r.out.Next()
	if v == nil {
		if err := r.out.Grow(); err != nil {
			return err
		}
		v = r.out.Next()
	}
	v.Name = name
	r.scalar(v, f, bits)
	return nil
}

// scalar fills in v. An integer keeps all the bits that the wire has: a producer that has widened
// a field to 64 of them would otherwise have its values wrapped.
func (r *reader) scalar(v *format.Value, f *field, bits uint64) {
	v.Kind, v.N = format.Int, int64(bits)
	switch f.kind {
	case protoreflect.StringKind:
		v.Kind, v.N, v.S = format.Text, 0, format.View(r.bytes(bits))
	case protoreflect.BytesKind:
		v.Kind, v.N, v.S = format.Bytes, 0, format.View(r.bytes(bits))
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		v.Kind = format.OfUint(bits).Kind
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		v.N = protowire.DecodeZigZag(bits)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		if bits <= math.MaxUint32 { // some producers write a negative one in 32 bits
			v.N = int64(int32(bits))
		}
	case protoreflect.BoolKind:
		v.Kind, v.N = format.Bool, int64(min(bits, 1))
	case protoreflect.FloatKind:
		v.Kind, v.N = format.Float32, format.OfFloat32(math.Float32frombits(uint32(bits))).N
	case protoreflect.DoubleKind:
		v.Kind = format.Float64
	case protoreflect.EnumKind:
		v.N, v.S = int64(int32(bits)), f.symbols[int32(bits)]
		if v.S != "" {
			v.Kind = format.Symbol
		}
	default:
	}
}
