package protobuf

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/connectors/format"
	"millrace/connectors/format/logical"
	"millrace/connectors/format/registry"
)

// denseNumbers is the field number up to which a table finds fields, in place of a map.
const denseNumbers = 1024

// message is a compiled message type, or a file, which has only nested ones.
type message struct {
	name   string
	fields []field
	dense  []*field
	sparse map[uint64]*field
	// slots counts the fields and, behind them, the oneofs.
	slots  int
	oneofs []oneof
	known  known
	nested []*message
	column logical.Type
	// columns are offered when the message is a whole row.
	columns []format.Column
	// shape is that of a row that has a value for each field.
	shape *format.Shape
}

// oneof has the names that stand for one in a row.
type oneof struct {
	// group is the field that holds its member, or empty if that is a field of the message itself.
	group, declared string
}

type field struct {
	name string
	// declared names the field when it is unset, and inner the fields within it. shadows is set if its
	// name could also be read as a path into another field, such as head_no beside head.
	declared, inner string
	shadows         bool
	kind            protoreflect.Kind
	wire            protowire.Type
	// slot is the field's place in its message, and oneof that of its oneof, or 0.
	slot, oneof     int
	repeated, isMap bool
	// unset is the value when the wire has none; a Null stands for no value at all.
	unset   format.Value
	message *message
	symbols map[int32]string
}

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
			if m.known == wrapper && c.KeepWrapper {
				m = c.asOrdinary(m, d)
			}
			m.nested, m.columns = c.declared(d.Messages()), m.column.Columns(c.Within)
			messages = append(messages, m)
		}
	}
	return messages
}

// asOrdinary returns a wrapper as a message with one field.
func (c compiler) asOrdinary(m *message, d protoreflect.MessageDescriptor) *message {
	plain := *m
	plain.known = ordinary
	plain.column = logical.Record([]logical.Field{{Name: m.fields[0].name, Type: c.complete(&m.fields[0], d.Fields().Get(0))}})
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
		fd, f := d.Fields().Get(i), &m.fields[i]
		*f = field{name: string(fd.Name()), kind: fd.Kind(), wire: scalars[fd.Kind()].wire, slot: i,
			repeated: fd.Cardinality() == protoreflect.Repeated, isMap: fd.IsMap()}
		f.declared, f.shadows = format.DeclaredPrefix+f.name, shadows(fd)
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
	name, fields := string(d.Name()), d.ContainingMessage().Fields()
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

func (m *message) oneofOf(f *field) *oneof { return &m.oneofs[f.oneof-len(m.fields)] }

// grouped replaces the columns of each oneof's members by one, if rows have them in a field of its own.
func (m *message) grouped(columns []logical.Field) (grouped []logical.Field) {
	members, places := map[string][]logical.Field{}, map[string]int{}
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
		for values, i := d.Enum().Values(), d.Enum().Values().Len()-1; i >= 0; i-- { // of aliases, the first counts
			f.symbols[int32(values.Get(i).Number())] = string(values.Get(i).Name())
		}
	}
	switch {
	case f.isMap:
		return logical.Map(c.column(d.MapKey()), c.column(d.MapValue()))
	case f.repeated:
		return logical.Array(c.column(d))
	case f.message == nil && (!d.HasPresence() || d.HasDefault() && f.oneof == 0 || d.ContainingMessage().IsMapEntry()):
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

// find returns the message of a file that has a name, with or without its package. The name may be
// empty if the file has just one.
func (m *message) find(name string) (*message, error) {
	if name == "" && len(m.nested) == 1 {
		return m.nested[0], nil
	}
	var names []string
	var matches []*message
	for queue := m.nested; len(queue) > 0; queue = append(queue[1:len(queue):len(queue)], queue[0].nested...) {
		full := queue[0].name
		if full == strings.TrimPrefix(name, ".") {
			return queue[0], nil
		}
		if names = append(names, full); strings.HasSuffix(full, "."+name) {
			matches = append(matches, queue[0])
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	return nil, fmt.Errorf("name the message that the topic holds, out of %.500s", strings.Join(names, ", "))
}
