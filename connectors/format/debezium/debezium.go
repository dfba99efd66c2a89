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
	// After is the field of an event whose columns the format of values should offer.
	After = "after"
)

// Format gives the row after each change, and the row before it as deleted. So the old row goes
// whichever of its columns the table is ordered by, and else the new row's version wins.
type Format struct {
	Value, Key format.Format
	// KeepPlaceholders lets the placeholder for an unchanged large value through.
	KeepPlaceholders bool
}

// NewDecoder implements format.Format.
func (f Format) NewDecoder() format.Decoder {
	d := &decoder{values: f.Value.NewDecoder(), keys: f.Key.NewDecoder(), keepPlaceholders: f.KeepPlaceholders}
	d.event.Row, d.key.Row = d.change, d.deleteKey
	return d
}

type decoder struct {
	values, keys     format.Decoder
	keepPlaceholders bool
	event, key       format.Builder
	// columns are offered for rows whose own format offers inner.
	inner, columns []format.Column

	// The rest is about the record that is being decoded.
	out          *format.Builder
	keyRecord    record.Record
	offset       int64
	events       int
	byKey, keyed bool
}

// Decode implements format.Decoder.
func (d *decoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	d.out, d.offset, d.events, d.byKey, d.keyed = out, rec.Offset, 0, false, false
	d.event.Memory, d.key.Memory = out.Memory, out.Memory
	err := d.values.Decode(ctx, rec, &d.event)
	d.event.Reset()
	if d.event.Trim(); err != nil || d.events > 0 && !d.byKey {
		return err
	}
	// A tombstone deletes too, since compaction may have removed the event before it.
	d.keyRecord = *rec
	d.keyRecord.Value = rec.Key
	err = d.keys.Decode(ctx, &d.keyRecord, &d.key)
	d.key.Reset()
	d.key.Trim()
	switch d.keyRecord = (record.Record{}); {
	case d.keyed, err != nil && fault.KindOf(err) != fault.BadRecord:
		return err
	case d.byKey:
		return fault.Badf(`the delete has neither "before" nor a key with fields; give the source table a primary key`)
	}
	return nil
}

func (d *decoder) change(event *format.Value) error {
	if d.events++; d.events > 1 {
		return fault.Badf("the message holds several changes, which would share a version; send one in each")
	}
	op, before, after := event.Field("op"), object(event.Field("before")), object(event.Field(After))
	if op == nil {
		return fault.Badf(`%s is not a Debezium change, since it has no "op"; if Debezium unwraps its events, drop the envelope key`, event)
	}
	d.offer(d.event.Schema)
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
		if d.byKey = before == nil; d.byKey {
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
	d.keyed = true
	d.offer(d.key.Schema)
	return d.row(key, nil, true)
}

func (d *decoder) offer(inner []format.Column) {
	switch {
	case len(inner) == 0:
		d.inner, d.columns = nil, nil
	case len(d.inner) == 0 || &inner[0] != &d.inner[0]:
		d.inner = inner
		d.columns = append(slices.Clip(inner), format.Column{Name: Version, Type: "UInt64"}, format.Column{Name: Deleted, Type: "UInt8"})
	}
	d.out.Schema = d.columns
}

// row gives out one state of a row. before, which may be nil, supplies what that leaves out as unchanged.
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
	version, gone := format.OfInt(2*d.offset+2), format.OfBool(deleted)
	version.N -= gone.N
	version.Aside, gone.Aside = true, true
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
	return fault.Badf("field %q holds Debezium's placeholder for an unchanged large value, not the value; set REPLICA IDENTITY FULL "+
		"on the source table, or let such records in with envelope.placeholders=keep", field.Name)
}
