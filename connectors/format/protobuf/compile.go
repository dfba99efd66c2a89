package protobuf

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/connectors/format"
	"millrace/connectors/format/logical"
	"millrace/connectors/format/registry"
)

var scalars = map[protoreflect.Kind]struct {
	wire   protowire.Type
	column string
}{
	protoreflect.BoolKind:     {protowire.VarintType, "Bool"},
	protoreflect.EnumKind:     {protowire.VarintType, ""},
	protoreflect.Int32Kind:    {protowire.VarintType, "Int32"},
	protoreflect.Sint32Kind:   {protowire.VarintType, "Int32"},
	protoreflect.Uint32Kind:   {protowire.VarintType, "UInt32"},
	protoreflect.Int64Kind:    {protowire.VarintType, "Int64"},
	protoreflect.Sint64Kind:   {protowire.VarintType, "Int64"},
	protoreflect.Uint64Kind:   {protowire.VarintType, "UInt64"},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, "Int32"},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, "UInt32"},
	protoreflect.FloatKind:    {protowire.Fixed32Type, "Float32"},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, "Int64"},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, "UInt64"},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, "Float64"},
	protoreflect.StringKind:   {protowire.BytesType, "String"},
	protoreflect.BytesKind:    {protowire.BytesType, "String"},
	protoreflect.MessageKind:  {protowire.BytesType, ""},
	protoreflect.GroupKind:    {protowire.StartGroupType, ""},
}

// compile reads a .proto file.
func compile(source registry.Source, o Options) (*message, error) {
	file, err := link(source)
	if err != nil {
		return nil, err
	}
	if file.Messages().Len() == 0 {
		return nil, errors.New("it defines no message")
	}
	c := compiler{o, map[protoreflect.FullName]*message{}}
	return &message{nested: c.declared(file.Messages())}, nil
}

type compiler struct {
	Options
	messages map[protoreflect.FullName]*message
}

// declared compiles the messages that a file or a message declares, each of which may be a row.
func (c compiler) declared(list protoreflect.MessageDescriptors) []*message {
	var messages []*message
	for i := range list.Len() {
		if d := list.Get(i); !d.IsMapEntry() {
			m := c.message(d)
			if m.wellKnown == wrapper && c.KeepWrapper {
				m = c.asOrdinary(m, d)
			}
			m.nested = c.declared(d.Messages())
			m.columns = m.column.Columns(c.Within)
			messages = append(messages, m)
		}
	}
	return messages
}

// asOrdinary returns a wrapper as a message with one field.
func (c compiler) asOrdinary(m *message, d protoreflect.MessageDescriptor) *message {
	plain := *m
	plain.wellKnown = ordinary
	valueType := c.complete(&m.fields[0], d.Fields().Get(0))
	plain.column = logical.Record([]logical.Field{{Name: m.fields[0].name, Type: valueType}})
	return &plain
}

func (c compiler) message(d protoreflect.MessageDescriptor) *message {
	if m := c.messages[d.FullName()]; m != nil {
		return m
	}
	count := d.Fields().Len()
	m := &message{name: string(d.FullName()), fields: make([]field, count), sparse: map[uint64]*field{},
		slots: count + d.Oneofs().Len(), column: logical.Text(), shape: new(format.Shape)}
	c.messages[d.FullName()] = m
	columns := make([]logical.Field, count)
	for i := range m.fields {
		fd := d.Fields().Get(i)
		f := &m.fields[i]
		*f = field{name: string(fd.Name()), kind: fd.Kind(), wire: scalars[fd.Kind()].wire, slot: i,
			repeated: fd.Cardinality() == protoreflect.Repeated, isMap: fd.IsMap()}
		f.declared = format.DeclaredPrefix + f.name
		f.shadows = shadows(fd)
		if o := fd.ContainingOneof(); o != nil && !o.IsSynthetic() {
			f.oneof = count + o.Index()
		}
		columns[i] = logical.Field{Name: f.name, Type: c.complete(f, fd)}
		if number := int(fd.Number()); number < denseNumbers {
			m.dense = append(m.dense, make([]*field, max(number+1-len(m.dense), 0))...)
			m.dense[number] = f
		} else {
			m.sparse[uint64(number)] = f
		}
	}
	for i := range d.Oneofs().Len() {
		if d.Oneofs().Get(i).IsSynthetic() { // these come last
			break
		}
		name := string(d.Oneofs().Get(i).Name())
		m.oneofs = append(m.oneofs, oneof{group: c.Oneofs.group(name, i), declared: format.DeclaredPrefix + name})
	}
	if !m.recognise(columns) {
		m.column = logical.Record(m.grouped(columns))
	}
	return m
}

// shadows reports whether a field's name starts with that of a message beside it.
func shadows(d protoreflect.FieldDescriptor) bool {
	name := string(d.Name())
	fields := d.ContainingMessage().Fields()
	for end := range len(name) {
		if name[end] != '_' {
			continue
		}
		if other := fields.ByName(protoreflect.Name(name[:end])); other != nil && other.Message() != nil {
			return true
		}
	}
	return false
}

// grouped replaces the columns of each oneof's members by one, if rows have them in a field of its own.
func (m *message) grouped(columns []logical.Field) (grouped []logical.Field) {
	members := map[string][]logical.Field{}
	places := map[string]int{}
	for i, column := range columns {
		f := &m.fields[i]
		if f.oneof == 0 || m.oneofOf(f).group == "" {
			grouped = append(grouped, column)
			continue
		}
		group := m.oneofOf(f).group
		if members[group] == nil {
			places[group] = len(grouped)
			grouped = append(grouped, logical.Field{Name: group})
		}
		members[group] = append(members[group], column)
	}
	for group, place := range places {
		grouped[place].Type = logical.Record(members[group])
	}
	return grouped
}

// complete gives a field what depends on its type, and returns its column type.
func (c compiler) complete(f *field, d protoreflect.FieldDescriptor) logical.Type {
	if d.Message() != nil {
		f.message = c.message(d.Message())
		var names []string
		for i := range d.Message().Fields().Len() {
			names = append(names, string(d.Message().Fields().Get(i).Name()))
		}
		f.inner = strings.Join(names, " ")
	}
	if d.Enum() != nil {
		f.symbols = map[int32]string{}
		// Backwards, so that the first of several names for one number wins.
		values := d.Enum().Values()
		for i := values.Len() - 1; i >= 0; i-- {
			f.symbols[int32(values.Get(i).Number())] = string(values.Get(i).Name())
		}
	}
	hasOwnDefault := d.HasDefault() && f.oneof == 0
	switch {
	case f.isMap:
		return logical.Map(c.column(d.MapKey()), c.column(d.MapValue()))
	case f.repeated:
		return logical.Array(c.column(d))
	case f.message == nil && (!d.HasPresence() || hasOwnDefault || d.ContainingMessage().IsMapEntry()):
		f.unset = f.constant(d.Default())
		return c.column(d)
	case d.Cardinality() == protoreflect.Required:
		return c.column(d)
	}
	return logical.Nullable(c.column(d))
}

// column returns the type of one element of a field.
func (c compiler) column(d protoreflect.FieldDescriptor) logical.Type {
	switch {
	case d.Message() != nil:
		return c.message(d.Message()).column
	case d.Enum() != nil:
		return logical.Symbol()
	}
	return logical.Scalar(scalars[d.Kind()].column)
}

func (f *field) constant(v protoreflect.Value) format.Value {
	switch x := v.Interface().(type) {
	case bool:
		return format.OfBool(x)
	case int32, int64:
		return format.OfInt(v.Int())
	case uint32, uint64:
		return format.OfUint(v.Uint())
	case float32:
		return format.OfFloat32(x)
	case float64:
		return format.OfFloat64(x)
	case protoreflect.EnumNumber:
		return format.OfSymbol(f.symbols[int32(x)], int64(x))
	case string:
		return format.OfText([]byte(x))
	}
	return format.OfBytes(v.Bytes())
}
