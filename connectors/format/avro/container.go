package avro

import (
	"bytes"
	"context"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

const (
	syncBytes = 16
	// maxSchemaBytes bounds the schema of one file, and the texts of those that a decoder remembers.
	maxSchemaBytes = 256 << 10
)

// Container returns the format whose messages are each a container file, with its schema inside.
func Container(within string) format.Format { return container{within} }

type container struct{ within string }

func (f container) NewDecoder() format.Decoder { return &containerDecoder{within: f.within} }

type containerDecoder struct {
	within      string
	schemas     map[string]*node
	schemaBytes int
	inflater    inflater
}

func (d *containerDecoder) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	data, ok := bytes.CutPrefix(rec.Value, []byte(registry.ContainerMagic))
	if !ok {
		return wrongFraming("is not a container file", rec, registry.FramingContainer)
	}
	file := newReader(data)
	schema, codec := file.metadata()
	sync := file.take(syncBytes)
	if file.err != nil {
		return file.err
	}
	root, err := d.schema(schema)
	if err != nil {
		return err
	}
	d.inflater.memory = out.Memory
	defer d.inflater.release()
	// Both limits are for the whole file, so each block gets what the earlier ones have left.
	room := record.MaxMessageBytes
	emptyBudget := emptyValuesAtStart
	for file.left() > 0 {
		count := file.long()
		packed := file.bytes()
		if !bytes.Equal(file.take(syncBytes), sync) || count < 0 {
			file.failf("a block of the container file is damaged")
			return file.err
		}
		data, err := d.inflater.inflate(format.View(codec), packed, room)
		if err != nil {
			return err
		}
		block := reader{data: data, emptyBudget: emptyBudget + emptyValuesPerByte*len(data)}
		if err := block.rows(root, count, out); err != nil {
			return err
		}
		room -= len(data)
		emptyBudget = block.emptyBudget
	}
	return nil
}

func (r *reader) metadata() (schema, codec []byte) {
	for count := r.blockCount(); count > 0; count = r.blockCount() {
		for ; count > 0 && r.err == nil; count-- {
			switch key, value := r.bytes(), r.bytes(); string(key) {
			case "avro.schema":
				schema = value
			case "avro.codec":
				codec = value
			}
		}
	}
	return schema, codec
}

func (r *reader) rows(root *node, count int64, out *format.Builder) error {
	for range count {
		if err := r.row(root, out); err != nil {
			return err
		}
		if err := endRow(out); err != nil {
			return err
		}
	}
	return r.end()
}

func (d *containerDecoder) schema(text []byte) (*node, error) {
	if root := d.schemas[string(text)]; root != nil {
		return root, nil
	}
	if len(text) > maxSchemaBytes {
		return nil, fault.Badf("the container file's schema is over %d KiB; use a smaller one", maxSchemaBytes>>10)
	}
	root, err := compile(registry.Source{Text: string(text)}, d.within)
	if err != nil {
		return nil, fault.Badf("the container file's schema cannot be read: %w", err)
	}
	d.schemaBytes += len(text)
	if d.schemas == nil || d.schemaBytes > maxSchemaBytes {
		d.schemas = map[string]*node{}
		d.schemaBytes = len(text)
	}
	d.schemas[string(text)] = root
	return root, nil
}
