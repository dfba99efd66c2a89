// Package connectjson reads what Kafka Connect's JsonConverter writes: {"schema": ..., "payload": ...}.
package connectjson

import (
	"context"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
)

// These limit the number and the total size of the schemas that a decoder caches.
const (
	maxSchemas     = 64
	maxSchemaBytes = 1 << 20
)

// Format gives each payload as a row, with the logical types of its schema.
type Format struct {
	// Optional lets plain JSON through too.
	Optional bool
	// Within is as for logical.Type.Columns.
	Within string
}

// NewDecoder implements format.Format.
func (f Format) NewDecoder() format.Decoder {
	d := &decoder{Format: f}
	d.parsed.Row = d.envelope
	return d
}

type decoder struct {
	Format
	schemas     []*schema
	schemaBytes int
	noSchema    schema
	json        json.Decoder
	parsed      format.Builder
	out         *format.Builder
}

type schema struct {
	// text is the schema's JSON.
	text    string
	root    *node
	columns []format.Column
}

// Decode implements format.Decoder.
func (d *decoder) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	d.out = out
	d.parsed.Memory = out.Memory
	defer d.parsed.Trim()
	defer d.parsed.Reset()
	text := format.View(rec.Value)
	if s, payload := d.recognise(text); s != nil {
		if json.Parse("", payload, &d.parsed) == nil {
			return d.emit(s, d.parsed.Root())
		}
		d.parsed.Reset() // parsing the whole message gives a better error
	}
	return d.json.Rows(text, &d.parsed)
}

// recognise finds a cached schema by comparing bytes. The schema is most of each message, so this saves parsing it.
func (d *decoder) recognise(text string) (s *schema, payload string) {
	text, starts := strings.CutPrefix(text, `{"schema":`)
	text, ends := strings.CutSuffix(text, "}")
	for i := 0; i < len(d.schemas) && starts && ends; i++ {
		if rest, ok := strings.CutPrefix(text, d.schemas[i].text); ok {
			if payload, ok = strings.CutPrefix(rest, `,"payload":`); ok {
				return d.schemas[i], payload
			}
		}
	}
	return nil, ""
}

func (d *decoder) envelope(v *format.Value) error {
	described, payload := v.Field("schema"), v.Field("payload")
	enveloped := described != nil && payload != nil && v.Len() == 2
	switch {
	case enveloped && described.Kind == format.Null:
		return d.emit(&d.noSchema, payload)
	case enveloped && described.Field("type") != nil:
		return d.emit(d.schema(described), payload)
	case d.Optional:
		return d.emit(&d.noSchema, v)
	}
	return format.Mismatchf(`%s is not Kafka Connect's object of "schema" and "payload"; `+
		`for plain JSON set format=json`, v)
}

func (d *decoder) schema(v *format.Value) *schema {
	for _, s := range d.schemas {
		if s.text == v.S {
			return s
		}
	}
	root, column := compile(v)
	s := &schema{text: strings.Clone(v.S), root: root, columns: column.Columns(d.Within)}
	d.schemaBytes += len(s.text)
	if len(d.schemas) == maxSchemas || d.schemaBytes > maxSchemaBytes {
		d.schemas = nil
		d.schemaBytes = len(s.text)
	}
	if len(s.text) <= maxSchemaBytes {
		d.schemas = append(d.schemas, s)
	}
	return s
}

// emit converts a payload and emits it as a row, unless it is null.
func (d *decoder) emit(s *schema, payload *format.Value) error {
	d.out.Schema = s.columns
	switch {
	case payload.Kind == format.Null:
		return nil
	case s.root == nil:
		return d.out.Row(payload)
	}
	if err := s.root.convert("", payload, d.out); err != nil {
		return err
	}
	return d.out.EndRow()
}
