package avro

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/twmb/avro"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// SingleObject returns the format whose messages are each a marker, the fingerprint of a schema, and one value of it.
func SingleObject(schema, within string) (format.Format, error) {
	root, err := compile(registry.Source{Text: schema}, within)
	if err != nil {
		return nil, err
	}
	parsed, err := avro.Parse(schema, avro.WithLaxNames(nil))
	if err != nil {
		return nil, err
	}
	rabin := avro.NewRabin()
	rabin.Write(parsed.Canonical())
	return singleObject{raw{root}, rabin.Sum64()}, nil
}

type singleObject struct {
	raw
	fingerprint uint64
}

func (f singleObject) NewDecoder() format.Decoder { return f }

func (f singleObject) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	rest, ok := bytes.CutPrefix(rec.Value, []byte(registry.SingleObjectMagic))
	if !ok || len(rest) < 8 {
		return wrongFraming("does not start with C3 01 and a schema's fingerprint", rec, registry.FramingSingleObject)
	}
	if fingerprint := binary.LittleEndian.Uint64(rest); fingerprint != f.fingerprint {
		// This is never a bad record, because a producer with a new schema writes all further records with it.
		return fault.Skippablef("%s offset %d was written with the schema whose fingerprint is %016x, "+
			"and that of format.schema is %016x; set format.schema to the producer's, or skip the record",
			rec.Partition, rec.Offset, fingerprint, f.fingerprint)
	}
	if err := readWhole(f.root, rest[8:], out); err != nil {
		return err
	}
	return endRow(out)
}
