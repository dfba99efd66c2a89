package registry

import (
	"context"
	"sync"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// proofs holds the topics of which a record has fitted a format. In any other, a record that does not
// fit fails the task, or a wrong framing or schema would make a dead letter of every record.
type proofs struct{ topics sync.Map }

// prover keeps proofs for one decoder.
type prover struct {
	*proofs
	// proven is the last topic that was found to be so.
	proven string
}

// judge takes what became of a record, and returns the error to report.
func (p *prover) judge(rec *record.Record, err error) error {
	if err == nil && rec.Partition.Topic == p.proven {
		return nil
	}
	return p.judgeAnew(rec, err)
}

func (p *prover) judgeAnew(rec *record.Record, err error) error {
	topic := rec.Partition.Topic
	_, proven := p.topics.Load(topic)
	switch {
	case err == nil && proven:
		p.proven = topic
	case err == nil && len(rec.Value) > 0:
		p.topics.Store(topic, true)
	case !format.IsMisfit(err):
	case isGlue(rec.Value):
		return fault.Skippablef("%s offset %d is in the framing of the AWS Glue Schema Registry, which Millrace does not read; "+
			"have the producer use a Confluent-compatible registry or none, or skip the record", rec.Partition, rec.Offset)
	case !proven:
		return fault.Skippablef("%s offset %d: %w, and neither does this one: %v. Correct format, format.framing or format.schema; "+
			"if they are right, skip the record", rec.Partition, rec.Offset, &format.UnprovenError{Bad: err}, err)
	}
	return err
}

// Proving returns f, but with a setup fault for each misfit until a record of its topic has fitted.
func Proving(f format.Format) format.Format { return proving{inner: f, proofs: new(proofs)} }

type proving struct {
	inner  format.Format
	proofs *proofs
	isText bool
}

func (f proving) NewDecoder() format.Decoder {
	return &provingDecoder{f.inner.NewDecoder(), f.isText, prover{proofs: f.proofs}}
}

// FieldNames implements format.Fixed.
func (f proving) FieldNames() []string {
	if fixed, ok := f.inner.(format.Fixed); ok {
		return fixed.FieldNames()
	}
	return nil
}

type provingDecoder struct {
	inner  format.Decoder
	isText bool
	prover
}

func (d *provingDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	err := d.inner.Decode(ctx, rec, out)
	if err != nil && d.isText {
		err = asTextMisfit(rec, err)
	}
	return d.judge(rec, err)
}
