package registry

import (
	"context"
	"sync"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// confirmedTopics holds the topics of which a record has been decoded. In any other topic a mismatch fails the
// task, or a wrong framing or schema in the config would make a dead letter of every record.
type confirmedTopics struct{ topics sync.Map }

// confirmer checks and updates confirmedTopics for one decoder.
type confirmer struct {
	*confirmedTopics
	// lastConfirmed avoids a map lookup for most records.
	lastConfirmed string
}

// classify takes the outcome of decoding a record, and returns the error to report.
func (c *confirmer) classify(rec *record.Record, err error) error {
	if err == nil && rec.Partition.Topic == c.lastConfirmed {
		return nil
	}
	return c.classifySlow(rec, err)
}

func (c *confirmer) classifySlow(rec *record.Record, err error) error {
	topic := rec.Partition.Topic
	_, confirmed := c.topics.Load(topic)
	switch {
	case err == nil && confirmed:
		c.lastConfirmed = topic
	case err == nil && len(rec.Value) > 0:
		c.topics.Store(topic, true)
	case !format.IsMismatch(err):
	case isGlue(rec.Value):
		return fault.Skippablef("%s offset %d is in the framing of the AWS Glue Schema Registry, "+
			"which Millrace does not read; have the producer use a Confluent-compatible registry or none, "+
			"or skip the record", rec.Partition, rec.Offset)
	case !confirmed:
		return fault.Skippablef("%s offset %d: %w, and neither does this one: %v. "+
			"Correct format, format.framing or format.schema; if they are right, skip the record",
			rec.Partition, rec.Offset, &format.UnconfirmedError{Bad: err}, err)
	}
	return err
}

// Confirming returns f, but with a setup fault for each mismatch until a record of its topic has been decoded.
func Confirming(f format.Format) format.Format {
	return confirming{inner: f, confirmed: new(confirmedTopics)}
}

// ConfirmingText is Confirming for a format of text, for which a message in a binary framing is a mismatch.
func ConfirmingText(f format.Format) format.Format {
	return confirming{inner: f, confirmed: new(confirmedTopics), isText: true}
}

type confirming struct {
	inner     format.Format
	confirmed *confirmedTopics
	isText    bool
}

func (f confirming) NewDecoder() format.Decoder {
	return &confirmingDecoder{
		inner:     f.inner.NewDecoder(),
		isText:    f.isText,
		confirmer: confirmer{confirmedTopics: f.confirmed},
	}
}

// FieldNames implements format.Fixed.
func (f confirming) FieldNames() []string {
	if fixed, ok := f.inner.(format.Fixed); ok {
		return fixed.FieldNames()
	}
	return nil
}

type confirmingDecoder struct {
	inner  format.Decoder
	isText bool
	confirmer
}

func (d *confirmingDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	err := d.inner.Decode(ctx, rec, out)
	if err != nil && d.isText {
		err = asTextMismatch(rec, err)
	}
	return d.classify(rec, err)
}

// asTextMismatch turns the error of a bad record into a mismatch, if the message is in a binary framing.
func asTextMismatch(rec *record.Record, err error) error {
	switch advice := Advice(rec, ""); {
	case fault.KindOf(err) != fault.BadRecord:
	case advice != "":
		return format.Mismatchf("the message is not text; if it is Avro, Protobuf or JSON, set format to that; %s", advice)
	case isGlue(rec.Value):
		return format.Mismatchf("the message is not text")
	}
	return err
}
