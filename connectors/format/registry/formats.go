package registry

import (
	"bytes"
	"context"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
)

// JSONKeys makes a format of JSON also take messages in a registry's framing. JSON describes itself and never
// starts with a zero byte, so that needs neither a registry nor a setting.
func JSONKeys(f format.Format) format.Format { return jsonFormat{inner: f} }

// JSONValues is JSONKeys and Confirming in one. A message in a binary framing is a mismatch.
func JSONValues(f format.Format) format.Format {
	return jsonFormat{inner: f, confirmed: new(confirmedTopics)}
}

type jsonFormat struct {
	inner format.Format
	// confirmed is nil for keys.
	confirmed *confirmedTopics
}

func (f jsonFormat) NewDecoder() format.Decoder {
	return &jsonDecoder{inner: f.inner.NewDecoder(), confirmer: confirmer{confirmedTopics: f.confirmed}}
}

type jsonDecoder struct {
	inner format.Decoder
	// bare is the current record without its framing.
	bare record.Record
	confirmer
}

func (d *jsonDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) (err error) {
	if len(rec.Value) > 0 && rec.Value[0] == 0 {
		err = d.decodeFramed(ctx, rec, out)
	} else {
		err = d.inner.Decode(ctx, rec, out)
	}
	if d.confirmedTopics == nil {
		return err
	}
	if err != nil {
		err = asJSONMismatch(rec, err)
	}
	return d.classify(rec, err)
}

func (d *jsonDecoder) decodeFramed(ctx context.Context, rec *record.Record, out *format.Builder) error {
	body, ok := framedJSON(rec.Value)
	if !ok {
		return d.inner.Decode(ctx, rec, out)
	}
	d.bare = *rec
	d.bare.Value = body
	err := d.inner.Decode(ctx, &d.bare, out)
	d.bare = record.Record{}
	return err
}

func framedJSON(message []byte) (body []byte, ok bool) {
	if _, body, ok = cutConfluent(message); !ok {
		_, body, ok = cutApicurio(message)
	}
	return body, ok && startsAsJSON(body)
}

func startsAsJSON(text []byte) bool {
	return len(text) >= 2 && (text[0] == '{' || text[0] == '[') && text[1] != 0
}

// asJSONMismatch turns the error of a bad record into a mismatch, if the message is binary and holds no JSON.
func asJSONMismatch(rec *record.Record, err error) error {
	if _, framed := framedJSON(rec.Value); framed || startsAsJSON(rec.Value) || fault.KindOf(err) != fault.BadRecord {
		return err
	}
	if advice := Advice(rec, ""); advice != "" {
		return format.Mismatchf("the message is not JSON; if it is Avro or Protobuf, set format to that; %s", advice)
	}
	if isGlue(rec.Value) {
		return format.Mismatchf("the message is not JSON")
	}
	if isBinary(rec.Value) {
		return format.Mismatchf("%w", err)
	}
	return err
}

// isBinary reports whether a message has a control character that no text has, and does not start as JSON.
func isBinary(message []byte) bool {
	text := bytes.TrimSpace(bytes.TrimPrefix(message, []byte(json.ByteOrderMark)))
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return !startsAsJSON(text) && bytes.ContainsFunc(text, isControl)
}

// Either reads messages in a registry's framing with one format, and all others with another.
type Either struct {
	Framing       Framing
	Framed, Other format.Format
}

// NewDecoder implements format.Format.
func (f Either) NewDecoder() format.Decoder {
	return eitherDecoder{framing: f.Framing, framed: f.Framed.NewDecoder(), other: f.Other.NewDecoder()}
}

type eitherDecoder struct {
	framing       Framing
	framed, other format.Decoder
}

func (d eitherDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if _, _, framed := d.framing.Cut(rec); framed {
		return d.framed.Decode(ctx, rec, out)
	}
	return d.other.Decode(ctx, rec, out)
}
