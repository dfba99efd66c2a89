// Package debezium opens Debezium's change events, in any format, into rows for a ReplacingMergeTree.
package debezium

import (
	"cmp"
	"context"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

const (
	// Version is the field that orders the rows of one key. It comes from the record's offset: clocks
	// run backwards, and a database's own positions differ by vendor and start again on a failover.
	Version = "_version"
	// Deleted is the field that is true for a row that no longer exists.
	Deleted = "_deleted"
	// After is the field of an event whose columns the format of values should setSchema.
	After = "after"
)

// Format gives two rows for an update: the old row, marked as deleted, and then the new row. If the update changed
// a column that the table is ordered by, the first one removes the old row. If not, the higher version of the
// second one replaces it.
type Format struct {
	Value, Key format.Format
	// KeepPlaceholders lets the placeholder for an unchanged large value through.
	KeepPlaceholders bool
}

// NewDecoder implements format.Format.
func (f Format) NewDecoder() format.Decoder {
	d := &decoder{values: f.Value.NewDecoder(), keys: f.Key.NewDecoder(), keepPlaceholders: f.KeepPlaceholders}
	d.event.Row = d.change
	d.key.Row = d.deleteKey
	return d
}

type decoder struct {
	values, keys     format.Decoder
	keepPlaceholders bool
	event, key       format.Builder
	// inner is the last Schema of the wrapped format, and columns is inner plus Version and Deleted.
	inner, columns []format.Column

	// The rest is about the record that is being decoded.
	out       *format.Builder
	keyRecord record.Record
	offset    int64
	events    int
	// needsKey is set for a delete without "before", and deletedByKey once the key has given its row.
	needsKey, deletedByKey bool
}

// Decode implements format.Decoder.
func (d *decoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	d.out = out
	d.offset = rec.Offset
	d.events = 0
	d.needsKey, d.deletedByKey = false, false
	d.event.Memory, d.key.Memory = out.Memory, out.Memory
	err := d.values.Decode(ctx, rec, &d.event)
	d.event.Reset()
	d.event.Trim()
	if err != nil || (d.events > 0 && !d.needsKey) {
		return err
	}
	// A tombstone deletes too, since compaction may have removed the event before it.
	d.keyRecord = *rec
	d.keyRecord.Value = rec.Key
	err = d.keys.Decode(ctx, &d.keyRecord, &d.key)
	d.key.Reset()
	d.key.Trim()
	d.keyRecord = record.Record{}
	switch {
	case d.deletedByKey, err != nil && fault.KindOf(err) != fault.BadRecord:
		return err
	case d.needsKey:
		return fault.Badf(`the delete has neither "before" nor a key with fields; give the source table a primary key`)
	}
	return nil
}

func (d *decoder) change(event *format.Value) error {
	d.events++
	if d.events > 1 {
		return fault.Badf("the message holds several changes, which would share a version; send one in each")
	}
	op := event.Field("op")
	before := object(event.Field("before"))
	after := object(event.Field(After))
	if op == nil {
		return fault.Badf(`%s is not a Debezium change, since it has no "op"; `+
			`if Debezium unwraps its events, drop the envelope key`, event)
	}
	d.setSchema(d.event.Schema)
	switch op.S {
	case "c", "r", "u":
		if after == nil {
			return fault.Badf(`the change has no object in "after"; only the events of relational databases can be read`)
		}
		if before != nil {
			if err := d.row(before, nil, true); err != nil {
				return err
			}
		}
		return d.row(after, before, false)
	case "d":
		if before == nil {
			d.needsKey = true
			return nil
		}
		return d.row(before, nil, true)
	case "m": // a message in the database's log, which changes no row
		return nil
	case "t":
		return fault.Badf("the source table was truncated; do the same to this table, then skip this record")
	}
	return fault.Badf(`"op" is %s, which is none of c, r, u and d`, op)
}

func object(v *format.Value) *format.Value {
	if v == nil || v.Kind != format.Object || v.N == 0 {
		return nil
	}
	return v
}

func (d *decoder) deleteKey(key *format.Value) error {
	if object(key) == nil {
		return nil
	}
	d.deletedByKey = true
	d.setSchema(d.key.Schema)
	return d.row(key, nil, true)
}

func (d *decoder) setSchema(inner []format.Column) {
	switch {
	case len(inner) == 0:
		d.inner, d.columns = nil, nil
	case len(d.inner) == 0 || &inner[0] != &d.inner[0]:
		d.inner = inner
		d.columns = append(slices.Clip(inner),
			format.Column{Name: Version, Type: "UInt64"},
			format.Column{Name: Deleted, Type: "UInt8"})
	}
	d.out.Schema = d.columns
}

// row emits one state of a row. before, which may be nil, supplies the values that state has placeholders for.
func (d *decoder) row(state, before *format.Value, deleted bool) error {
	mark, err := d.out.Open("", format.Object)
	inside := state.Inside()
	for i := 0; i < len(inside) && err == nil; i += inside[i].Span() {
		switch field := &inside[i]; {
		case !isPlaceholder(field):
			err = d.out.Copy(field.Name, field)
		case !deleted:
			err = d.unchanged(field, before.Field(field.Name))
		}
	}
	// Each offset has two versions, so that an update's new row wins over its deleted old row.
	gone := format.OfBool(deleted)
	version := format.OfInt(2*d.offset + 2 - gone.N)
	version.Synthetic, gone.Synthetic = true, true
	if err := cmp.Or(err, d.out.Add(Version, version), d.out.Add(Deleted, gone)); err != nil {
		return err
	}
	d.out.Close(mark)
	return d.out.EndRow()
}

func (d *decoder) unchanged(field, before *format.Value) error {
	switch {
	case before != nil && isLarge(before) && !isPlaceholder(before):
		return d.out.Copy(field.Name, before)
	case d.keepPlaceholders:
		return d.out.Copy(field.Name, field)
	}
	return fault.Badf("field %q holds Debezium's placeholder for an unchanged large value, not the value; "+
		"set REPLICA IDENTITY FULL on the source table, or let such records in with envelope.placeholders=keep",
		field.Name)
}
