// Package avro reads Avro: bare, in a schema registry's framing, or as container files.
//
// Each message is read with the schema that it was written with, and its fields meet the columns
// by name, so versions of a schema mix freely.
package avro

import (
	"bytes"
	"context"
	"fmt"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// Raw returns the format whose messages are each one value of a schema. Here and below, within
// names the field whose columns are offered in place of the row's, if there is such a field.
func Raw(schema, within string) (format.Format, error) {
	root, err := compile(registry.Source{Text: schema}, within)
	return raw{root}, err
}

type raw struct{ root *node }

func (f raw) NewDecoder() format.Decoder { return f }

// FieldNames implements format.Fixed.
func (f raw) FieldNames() []string { return format.Names(f.root.columns) }

func (f raw) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	if err := readWhole(f.root, rec.Value, out); err != nil {
		if advice := otherFraming(rec.Value); advice != "" {
			return fmt.Errorf("%w; %s", err, advice)
		}
		return err
	}
	return endRow(out)
}

// Registered returns the format whose messages name their schema in a registry.
func Registered(o registry.Options, within string) (format.Format, error) {
	schemas, err := registry.NewSchemas(o, registry.Avro, func(s registry.Source) (*node, error) { return compile(s, within) })
	return registered{schemas}, err
}

type registered struct{ schemas *registry.Schemas[*node] }

func (f registered) NewDecoder() format.Decoder { return registeredDecoder{f.schemas.NewReader()} }

type registeredDecoder struct{ schemas *registry.Reader[*node] }

func (d registeredDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	id, body, ok := registry.Cut(rec.Value)
	if !ok {
		return wrongFraming("does not start with a schema's id", rec.Value)
	}
	root, err := d.schemas.Schema(ctx, rec, id)
	if err != nil {
		return err
	}
	if err = readWhole(root, body, out); err == nil {
		err = endRow(out)
	}
	return d.schemas.Judge(err)
}

func readWhole(root *node, data []byte, out *format.Builder) error {
	r := newReader(data)
	if err := r.row(root, out); err != nil {
		return err
	}
	return r.end()
}

// endRow skips a row that is null.
func endRow(out *format.Builder) error {
	if out.Root().Kind == format.Null {
		out.Reset()
		return nil
	}
	return out.EndRow()
}

// otherFraming names the framing that a message shows the signs of, if any.
func otherFraming(message []byte) string {
	_, _, framed := registry.Cut(message)
	switch {
	case framed:
		return "it starts like a schema registry's messages: set format.framing=registry and schema.registry.url"
	case bytes.HasPrefix(message, []byte(containerMagic)):
		return "it is a container file: set format.framing=container"
	case bytes.HasPrefix(message, []byte(`{"`)):
		return "it starts like JSON: set format=json"
	}
	return ""
}

func wrongFraming(problem string, message []byte) error {
	advice := otherFraming(message)
	if advice == "" {
		advice = "if it is bare Avro, set format.framing=raw and format.schema"
	}
	return fault.Badf("the message %s; %s", problem, advice)
}
