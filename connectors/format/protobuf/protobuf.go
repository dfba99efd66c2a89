// Package protobuf reads Protocol Buffers: bare, each after its length, or in a schema registry's framing.
package protobuf

import (
	"context"
	"encoding/binary"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// Schema is a compiled .proto file.
type Schema struct{ file *message }

// Compile reads the text of a .proto file. Here and below, within names the field whose columns
// are offered in place of the row's, if there is such a field.
func Compile(text, within string) (Schema, error) {
	file, err := compile(registry.Source{Text: text}, within)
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
func (s Schema) Registered() format.Format { return framed{framing: registryFraming, root: s.file} }

// Registered returns the format whose messages name their schema in a registry.
func Registered(o registry.Options, within string) (format.Format, error) {
	schemas, err := registry.NewSchemas(o, registry.Protobuf, func(s registry.Source) (*message, error) { return compile(s, within) })
	return framed{framing: registryFraming, schemas: schemas}, err
}

type framed struct {
	framing framing
	// root is the message or, in a registry's framing, the file. It is nil if schemas is set.
	root    *message
	schemas *registry.Schemas[*message]
}

func (f framed) NewDecoder() format.Decoder {
	d := &decoder{framed: f}
	if f.schemas != nil {
		d.files = f.schemas.NewReader()
	}
	return d
}

// FieldNames implements format.Fixed.
func (f framed) FieldNames() []string {
	if f.framing == registryFraming {
		return nil
	}
	return format.Names(f.root.columns)
}

type decoder struct {
	framed
	files *registry.Reader[*message]
	reader
}

// Decode takes an empty value in raw framing as a row: that is how all zeros are written.
func (d *decoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	switch {
	case rec.Value == nil, len(rec.Value) == 0 && d.framing != rawFraming:
		return nil
	case d.framing == rawFraming:
		return d.raw(rec.Value, out)
	case d.framing == lengthFraming:
		return d.lengthPrefixed(rec.Value, out)
	}
	return d.registered(ctx, rec, out)
}

func (d *decoder) raw(value []byte, out *format.Builder) error {
	err := d.row(d.root, value, out)
	if err == nil && d.unknown != 0 && d.prefixedRow(value, out) {
		err = malformed("%s has no field %d", d.root.name, d.unknown)
	}
	if err != nil {
		return d.framing.advise(err, value)
	}
	return out.EndRow()
}

// prefixedRow reports whether a value reads better after a length, which can pass for an unknown field.
func (d *decoder) prefixedRow(value []byte, out *format.Builder) bool {
	body, rest, ok := cutPrefixed(value)
	var trial reader
	tree := format.Builder{Memory: out.Memory}
	defer tree.Trim()
	return ok && len(rest) == 0 && trial.row(d.root, body, &tree) == nil && trial.unknown == 0
}

func (d *decoder) lengthPrefixed(value []byte, out *format.Builder) error {
	for rest, empty := value, 0; len(rest) > 0; {
		body, after, ok := cutPrefixed(rest)
		if !ok {
			return d.framing.advise(malformed("a length claims more than the %d bytes that are left", len(rest)), value)
		}
		if len(body) == 0 {
			if empty++; empty > maxEmptyRows {
				return malformed("it has more than %d rows without a byte", maxEmptyRows)
			}
		}
		if err := d.row(d.root, body, out); err != nil {
			return d.framing.advise(err, value)
		}
		switch err := out.EndRow(); {
		case err != nil && len(body) == 0: // the zeros that start a registry's framing pass for empty rows
			return d.framing.advise(err, value)
		case err != nil:
			return err
		}
		rest = after
	}
	return nil
}

func (d *decoder) registered(ctx context.Context, rec *record.Record, out *format.Builder) error {
	id, body, ok := registry.Cut(rec.Value)
	if !ok {
		return d.framing.advise(fault.Badf("the message does not start with a schema's id"), rec.Value)
	}
	file := d.root
	var err error
	if d.files != nil {
		if file, err = d.files.Schema(ctx, rec, id); err != nil {
			return err
		}
	}
	m, body, err := cutIndexes(file, body)
	if err == nil {
		err = d.row(m, body, out)
	}
	if err == nil {
		err = out.EndRow()
	}
	if d.files != nil {
		err = d.files.Judge(err)
	}
	return err
}

// cutIndexes reads the path to a message of the file: a count and that many indexes, or 0 for the first.
func cutIndexes(file *message, body []byte) (*message, []byte, error) {
	count, size := binary.Varint(body)
	if size <= 0 || count < 0 {
		return nil, nil, malformed("no message index follows the schema's id")
	}
	if body = body[size:]; count == 0 {
		return file.nested[0], body, nil
	}
	m := file
	for range count {
		i, size := binary.Varint(body)
		if size <= 0 || uint64(i) >= uint64(len(m.nested)) {
			return nil, nil, malformed("the message index after the schema's id names no message of the schema")
		}
		m, body = m.nested[i], body[size:]
	}
	return m, body, nil
}
