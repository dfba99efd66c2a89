package protobuf

import (
	"context"
	"encoding/binary"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// registered reads a message in a registry's framing. It takes an empty value as a row only if a header
// names its schema.
func (d *decoder) registered(ctx context.Context, rec *record.Record, out *format.Builder) error {
	id, body, ok := d.ids.Cut(rec)
	if !ok && len(rec.Value) == 0 {
		return nil
	}
	if !ok {
		return d.advise(format.Mismatchf("the message does not start with a schema's id"), rec)
	}
	file := d.root
	var err error
	if d.files != nil {
		if file, err = d.files.Schema(ctx, rec, id); err != nil {
			return err
		}
	}
	m, body, err := d.messageOf(file, body, rec)
	if err == nil {
		err = d.row(m, body, out)
	}
	if err == nil {
		err = out.EndRow()
	}
	if d.files != nil {
		err = d.files.Classify(err)
	}
	return err
}

// messageOf returns the type of a record's message, and its bytes.
func (d *decoder) messageOf(file *message, body []byte, rec *record.Record) (*message, []byte, error) {
	switch {
	case d.ids.Apicurio:
		return cutTypeName(file, body, d.ids.MessageType(rec))
	case len(body) < len(rec.Value): // the id was in the message
		return cutIndexes(file, body)
	}
	_, indexes, _ := d.ids.FromHeaders(rec)
	if len(indexes) == 0 {
		return file.nested[0], body, nil
	}
	m, _, err := cutIndexes(file, indexes)
	return m, body, err
}

// cutIndexes reads the path to a message of the file: a count and that many indexes, or 0 for the first.
func cutIndexes(file *message, body []byte) (*message, []byte, error) {
	count, size := binary.Varint(body)
	if size <= 0 || count < 0 {
		return nil, nil, malformed("no message index follows the schema's id")
	}
	body = body[size:]
	if count == 0 {
		return file.nested[0], body, nil
	}
	m := file
	for range count {
		i, size := binary.Varint(body)
		if size <= 0 || uint64(i) >= uint64(len(m.nested)) {
			return nil, nil, malformed("the message index after the schema's id names no message of the schema")
		}
		m = m.nested[i]
		body = body[size:]
	}
	return m, body, nil
}

// cutTypeName reads the name of a message of the file. Apicurio's serializers put it either in a header,
// or in field 1 of a short length-prefixed message before the real one. Without a name, the file's first is meant.
func cutTypeName(file *message, body []byte, inHeader string) (*message, []byte, error) {
	if ref, rest, ok := cutPrefixed(body); ok && len(ref) > 0 && ref[0] == 1<<3|2 {
		if name, left, ok := cutPrefixed(ref[1:]); ok && len(left) == 0 {
			if m := file.named(format.View(name)); m != nil {
				return m, rest, nil
			}
		}
	}
	if inHeader == "" {
		return file.nested[0], body, nil
	}
	if m := file.named(inHeader); m != nil {
		return m, body, nil
	}
	return nil, nil, malformed("the schema has no message %.200q, which a header names", inHeader)
}

// named returns the message of that name, without its package, that is least deep in a file, or nil.
func (m *message) named(name string) *message {
	for _, inner := range m.nested {
		if inner.name[strings.LastIndexByte(inner.name, '.')+1:] == name {
			return inner
		}
	}
	for _, inner := range m.nested {
		if found := inner.named(name); found != nil {
			return found
		}
	}
	return nil
}
