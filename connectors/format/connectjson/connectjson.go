// Package connectjson reads what Kafka Connect's JsonConverter writes: {"schema": ..., "payload": ...}.
package connectjson

import (
	"context"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
)

// A decoder remembers at most so many schemas, of so many bytes in all.
const maxSchemas, maxSchemaBytes = 64, 1 << 20

// Format gives each payload as a row, with the logical types of its schema.
type Format struct {
	// Optional lets plain JSON through too.
	Optional bool
	// Within names the field whose columns are offered in place of the row's, if there is such a field.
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
	none        schema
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
	d.out, d.parsed.Memory = out, out.Memory
	defer d.parsed.Trim()
	defer d.parsed.Reset()
	text := format.View(rec.Value)
	if s, payload := d.recognise(text); s != nil {
		if json.Parse("", payload, &d.parsed) == nil {
			return d.give(s, d.parsed.Root())
		}
		d.parsed.Reset() // the long way explains what is wrong
	}
	return d.json.Rows(text, &d.parsed)
}

// recognise finds a schema that is known by its bytes alone. It is most of each message.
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
		return d.give(&d.none, payload)
	case enveloped && described.Field("type") != nil:
		return d.give(d.schema(described), payload)
	case d.Optional:
		return d.give(&d.none, v)
	}
	return format.Misfitf(`%s is not Kafka Connect's object of "schema" and "payload"; for plain JSON set format=json`, v)
}

func (d *decoder) schema(v *format.Value) *schema {
	for _, s := range d.schemas {
		if s.text == v.S {
			return s
		}
	}
	root, column := compile(v)
	s := &schema{text: strings.Clone(v.S), root: root, columns: column.Columns(d.Within)}
	if d.schemaBytes += len(s.text); len(d.schemas) == maxSchemas || d.schemaBytes > maxSchemaBytes {
		d.schemas, d.schemaBytes = nil, len(s.text)
	}
	if len(s.text) <= maxSchemaBytes {
		d.schemas = append(d.schemas, s)
	}
	return s
}

// give skips a payload that is null.
func (d *decoder) give(s *schema, payload *format.Value) error {
	switch d.out.Schema = s.columns; {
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
