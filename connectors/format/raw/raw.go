// Package raw is the format whose row is the message itself.
package raw

import (
	"bytes"
	"context"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// Format gives each message as one value.
type Format struct{}

// NewDecoder returns the format itself, which has no state.
func (f Format) NewDecoder() format.Decoder { return f }

// Decode gives one row that holds the message's bytes. A blank message gives no row.
func (Format) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	if len(bytes.TrimSpace(rec.Value)) == 0 {
		return nil
	}
	if err := out.Add("", format.OfText(rec.Value)); err != nil {
		return err
	}
	return out.EndRow()
}
