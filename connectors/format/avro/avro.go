// Package avro reads Avro: bare, as single objects, in a schema registry's framing, or as container files.
//
// Each message is read with the schema that it was written with, and its fields are matched with
// columns by name, so versions of a schema mix freely.
package avro

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// Raw returns the format whose messages are each one value of a schema. Here and below, within
// is as for logical.Type.Columns.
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
		return advise(err, rec, "", "")
	}
	return endRow(out)
}

// Registered returns the format whose messages name their schema in a registry.
func Registered(o registry.Options, framing registry.Framing, within string) (format.Format, error) {
	schemas, err := registry.NewSchemas(o, registry.Avro, func(s registry.Source) (*node, error) {
		return compile(s, within)
	})
	return registered{schemas, framing}, err
}

type registered struct {
	schemas *registry.Schemas[*node]
	framing registry.Framing
}

func (f registered) NewDecoder() format.Decoder {
	return &registeredDecoder{f.schemas.NewReader(f.framing), f.framing}
}

type registeredDecoder struct {
	schemas *registry.Reader[*node]
	framing registry.Framing
}

func (d *registeredDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	id, body, ok := d.framing.Cut(rec)
	if !ok {
		return wrongFraming("does not start with a schema's id", rec, d.framing.Name())
	}
	root, err := d.schemas.Schema(ctx, rec, id)
	if err != nil {
		return err
	}
	if err = readWhole(root, body, out); err == nil {
		err = endRow(out)
	}
	return d.schemas.Classify(err)
}

func readWhole(root *node, data []byte, out *format.Builder) error {
	r := newReader(data)
	if err := r.row(root, out); err != nil {
		return err
	}
	return r.end()
}

// endRow emits the row, unless it is null.
func endRow(out *format.Builder) error {
	if out.Root().Kind == format.Null {
		out.Reset()
		return nil
	}
	return out.EndRow()
}

// advise adds to a mismatch's error the other framing that the record shows the signs of, or else the fallback.
func advise(err error, rec *record.Record, framing, fallback string) error {
	advice := registry.Advice(rec, framing)
	if advice == "" && bytes.HasPrefix(rec.Value, []byte(`{"`)) {
		advice = "it starts like JSON: set format=json"
	}
	advice = cmp.Or(advice, fallback)
	if advice == "" || !format.IsMismatch(err) {
		return err
	}
	return fmt.Errorf("%w; %s", err, advice)
}

func wrongFraming(problem string, rec *record.Record, framing string) error {
	err := format.Mismatchf("the message %s", problem)
	return advise(err, rec, framing, "if it is bare Avro, set format.framing=raw and format.schema")
}
