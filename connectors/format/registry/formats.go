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

// JSONValues is JSONKeys and Proving in one. A message in a binary framing is a misfit.
func JSONValues(f format.Format) format.Format { return jsonFormat{inner: f, proofs: new(proofs)} }

type jsonFormat struct {
	inner  format.Format
	proofs *proofs
}

func (f jsonFormat) NewDecoder() format.Decoder {
	return &jsonDecoder{inner: f.inner.NewDecoder(), prover: prover{proofs: f.proofs}}
}

type jsonDecoder struct {
	inner format.Decoder
	bare  record.Record
	prover
}

func (d *jsonDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) (err error) {
	if len(rec.Value) > 0 && rec.Value[0] == 0 {
		err = d.decodeFramed(ctx, rec, out)
	} else {
		err = d.inner.Decode(ctx, rec, out)
	}
	if d.proofs == nil {
		return err
	}
	if err != nil {
		err = asMisfit(rec, err)
	}
	return d.judge(rec, err)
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

// asMisfit marks the fault of a message that is binary, and holds no JSON.
func asMisfit(rec *record.Record, err error) error {
	if _, framed := framedJSON(rec.Value); framed || startsAsJSON(rec.Value) || fault.KindOf(err) != fault.BadRecord {
		return err
	}
	if advice := Advice(rec, ""); advice != "" {
		return format.Misfitf("the message is not JSON; if it is Avro or Protobuf, set format to that; %s", advice)
	}
	if isGlue(rec.Value) {
		return format.Misfitf("the message is not JSON")
	}
	if isBinary(rec.Value) {
		return format.Misfitf("%w", err)
	}
	return err
}

// isBinary reports whether a message has a control character that no text has, and does not start as JSON.
func isBinary(message []byte) bool {
	text := bytes.TrimSpace(bytes.TrimPrefix(message, []byte(json.ByteOrderMark)))
	return !startsAsJSON(text) && bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

// Text returns a format of text that is Proving, with a message in a binary framing as the misfit.
func Text(f format.Format) format.Format { return proving{inner: f, proofs: new(proofs), isText: true} }

// asTextMisfit marks the fault of a message that is in a binary framing.
func asTextMisfit(rec *record.Record, err error) error {
	switch advice := Advice(rec, ""); {
	case fault.KindOf(err) != fault.BadRecord:
	case advice != "":
		return format.Misfitf("the message is not text; if it is Avro, Protobuf or JSON, set format to that; %s", advice)
	case isGlue(rec.Value):
		return format.Misfitf("the message is not text")
	}
	return err
}

// Either reads messages in a registry's framing with one format, and all others with another.
type Either struct {
	Framing       Framing
	Framed, Other format.Format
}

// NewDecoder implements format.Format.
func (f Either) NewDecoder() format.Decoder {
	return eitherDecoder{f.Framing, f.Framed.NewDecoder(), f.Other.NewDecoder()}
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
