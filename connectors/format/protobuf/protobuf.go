// Package protobuf reads Protocol Buffers: bare, each after its length, or in a schema registry's framing.
package protobuf

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// Schema is a compiled .proto file.
type Schema struct{ file *message }

// Options say what the rows of a schema look like.
type Options struct {
	// Within is as for logical.Type.Columns.
	Within string
	Oneofs Oneofs
	// KeepWrapper makes a message that is itself a wrapper a row with the field "value", and not that value.
	KeepWrapper bool
}

// Oneofs says where the member of a oneof lies in a row.
type Oneofs string

// The values of format.oneof.
const (
	// FlatOneofs have it among the message's fields, as the schema does.
	FlatOneofs Oneofs = "flat"
	// NamedOneofs have it within a field of the oneof's name.
	NamedOneofs Oneofs = "named"
	// IndexedOneofs add the oneof's place in its message to that name, as in body_0.
	IndexedOneofs Oneofs = "indexed"
)

// group returns the field that holds the member of a oneof, if there is one.
func (o Oneofs) group(name string, index int) string {
	switch o {
	case NamedOneofs:
		return name
	case IndexedOneofs:
		return name + "_" + strconv.Itoa(index)
	default:
		return ""
	}
}

// Compile reads the text of a .proto file.
func Compile(text string, o Options) (Schema, error) {
	file, err := compile(registry.Source{Text: text}, o)
	return Schema{file}, err
}

// Raw returns the format whose messages are each one of the named type. A file with one message needs no name.
func (s Schema) Raw(name string) (format.Format, error) {
	root, err := s.file.find(name)
	return framed{framing: rawFraming, root: root}, err
}

// LengthPrefixed is like Raw for any number of messages, each after its length as a varint.
func (s Schema) LengthPrefixed(name string) (format.Format, error) {
	root, err := s.file.find(name)
	return framed{framing: lengthFraming, root: root}, err
}

// Registered returns the format of a registry's framing, with s in place of the schema that the id names.
func (s Schema) Registered(ids registry.Framing) format.Format {
	return framed{framing: registryFraming, ids: ids, root: s.file}
}

// Registered returns the format whose messages name their schema in a registry.
func Registered(at registry.Options, ids registry.Framing, o Options) (format.Format, error) {
	schemas, err := registry.NewSchemas(at, registry.Protobuf, func(s registry.Source) (*message, error) {
		return compile(s, o)
	})
	return framed{framing: registryFraming, ids: ids, schemas: schemas}, err
}

type framed struct {
	framing framing
	ids     registry.Framing
	// root is the message or, in a registry's framing, the file. It is nil if schemas is set.
	root    *message
	schemas *registry.Schemas[*message]
}

func (f framed) NewDecoder() format.Decoder {
	d := &decoder{framed: f}
	if f.schemas != nil {
		d.files = f.schemas.NewReader(f.ids)
	}
	return d
}

// FieldNames implements format.Fixed.
func (f framed) FieldNames() []string {
	if f.framing == registryFraming {
		return nil
	}
	names := format.Names(f.root.columns)
	// A oneof and its members feed columns by either name.
	for _, field := range f.root.fields {
		names = append(names, field.name)
	}
	for _, o := range f.root.oneofs {
		names = append(names, strings.TrimPrefix(o.declared, format.DeclaredPrefix))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type decoder struct {
	framed
	files *registry.Reader[*message]
	reader
}

// Decode takes an empty value in raw framing as a row: that is how all zeros are written.
func (d *decoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	switch {
	case rec.Value == nil, len(rec.Value) == 0 && d.framing == lengthFraming:
		return nil
	case d.framing == rawFraming:
		return d.raw(rec, out)
	case d.framing == lengthFraming:
		return d.lengthPrefixed(rec, out)
	}
	return d.registered(ctx, rec, out)
}

func (d *decoder) raw(rec *record.Record, out *format.Builder) error {
	value := rec.Value
	err := d.row(d.root, value, out)
	if err == nil && d.unknown != 0 && d.prefixedRow(value, out) {
		err = malformed("%s has no field %d", d.root.name, d.unknown)
	}
	if err != nil {
		return d.advise(err, rec)
	}
	return out.EndRow()
}

// prefixedRow reports whether a value is a length and a message without unknown fields. Read as a bare message,
// such a value can look like one unknown field.
func (d *decoder) prefixedRow(value []byte, out *format.Builder) bool {
	body, rest, ok := cutPrefixed(value)
	var trial reader
	tree := format.Builder{Memory: out.Memory}
	defer tree.Trim()
	return ok && len(rest) == 0 && trial.row(d.root, body, &tree) == nil && trial.unknown == 0
}

func (d *decoder) lengthPrefixed(rec *record.Record, out *format.Builder) error {
	for rest, empty := rec.Value, 0; len(rest) > 0; {
		body, after, ok := cutPrefixed(rest)
		if !ok {
			return d.advise(malformed("a length claims more than the %d bytes that are left", len(rest)), rec)
		}
		if len(body) == 0 {
			empty++
			if empty > maxEmptyRows {
				return malformed("it has more than %d rows without a byte", maxEmptyRows)
			}
		}
		if err := d.row(d.root, body, out); err != nil {
			return d.advise(err, rec)
		}
		switch err := out.EndRow(); {
		case err != nil && len(body) == 0: // the zeros that start a registry's framing look like empty rows
			return d.advise(err, rec)
		case err != nil:
			return err
		}
		rest = after
	}
	return nil
}
