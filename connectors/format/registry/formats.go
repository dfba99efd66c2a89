package registry

import (
	"context"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// JSON is a format of JSON that also takes messages in the registry's framing. JSON describes
// itself and never starts with a zero byte, so that needs neither a registry nor a setting.
type JSON struct{ format.Format }

// NewDecoder implements format.Format.
func (f JSON) NewDecoder() format.Decoder { return &jsonDecoder{inner: f.Format.NewDecoder()} }

type jsonDecoder struct {
	inner format.Decoder
	bare  record.Record
}

func (d *jsonDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	_, body, framed := Cut(rec.Value)
	if !framed || len(body) < 2 || body[0] != '{' && body[0] != '[' || body[1] == 0 {
		return d.inner.Decode(ctx, rec, out)
	}
	d.bare = *rec
	d.bare.Value = body
	err := d.inner.Decode(ctx, &d.bare, out)
	d.bare = record.Record{}
	return err
}

// Either reads messages in the registry's framing with one format, and all others with another.
type Either struct{ Framed, Other format.Format }

// NewDecoder implements format.Format.
func (f Either) NewDecoder() format.Decoder {
	return eitherDecoder{f.Framed.NewDecoder(), f.Other.NewDecoder()}
}

type eitherDecoder struct{ framed, other format.Decoder }

func (d eitherDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if _, _, framed := Cut(rec.Value); framed {
		return d.framed.Decode(ctx, rec, out)
	}
	return d.other.Decode(ctx, rec, out)
}
