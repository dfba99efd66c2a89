package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/connectors/format"
	"millrace/connectors/format/logical"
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
	slots     int
	oneofs    []oneof
	wellKnown wellKnownType
	nested    []*message
	column    logical.Type
	// columns are the row's Schema when the message is a whole row.
	columns []format.Column
	// shape describes a row that has a value for each field.
	shape *format.Shape
}

// oneof has the names that stand for one in a row.
type oneof struct {
	// group is the field that holds its member, or empty if that is a field of the message itself.
	group, declared string
}

type field struct {
	name string
	// declared and inner are the Name and the S of the format.Declared value that stands for the field when unset.
	declared, inner string
	// shadows is set if the name could also be read as a path into another field, as head_no beside head.
	shadows bool
	kind    protoreflect.Kind
	wire    protowire.Type
	// slot is the field's place in its message, and oneof that of its oneof, or 0.
	slot, oneof     int
	repeated, isMap bool
	// unset is the value when the wire has none; a Null stands for no value at all.
	unset   format.Value
	message *message
	symbols map[int32]string
}

func (m *message) oneofOf(f *field) *oneof { return &m.oneofs[f.oneof-len(m.fields)] }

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
		names = append(names, full)
		if strings.HasSuffix(full, "."+name) {
			matches = append(matches, queue[0])
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	return nil, fmt.Errorf("name the message that the topic holds, out of %.500s", strings.Join(names, ", "))
}
