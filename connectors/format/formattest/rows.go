// Package formattest runs formats for tests: from a connector's keys to rows as JSON, or into a real table.
package formattest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Record returns a record of topic t.
func Record[V string | []byte](value V) *record.Record {
	return &record.Record{Partition: topic.Partition{Topic: "t"}, Millis: -1, Value: []byte(value)}
}

// Framed puts a schema's id before a body.
func Framed[V string | []byte](id byte, body V) []byte {
	return append([]byte{0, 0, 0, 0, id}, body...)
}

// Rows decodes a record, and returns its rows as JSON with a space between them.
func Rows(ctx context.Context, d format.Decoder, rec *record.Record) (string, error) {
	var rows []string
	out := format.Builder{Row: func(row *format.Value) error {
		rows = append(rows, string(row.AppendJSON(nil)))
		return nil
	}}
	err := d.Decode(ctx, rec, &out)
	return strings.Join(rows, " "), err
}

// WantRows checks what Rows gives.
func WantRows(t testing.TB, d format.Decoder, rec *record.Record, want string) {
	t.Helper()
	if got, err := Rows(t.Context(), d, rec); err != nil || got != want {
		t.Errorf("%.200q gives\n%s (%v), want\n%s", rec.Value, got, err, want)
	}
}

// WantFault checks that decoding fails with a kind of fault, whose text has all the phrases.
func WantFault(t testing.TB, d format.Decoder, rec *record.Record, kind fault.Kind, phrases ...string) {
	t.Helper()
	_, err := Rows(t.Context(), d, rec)
	if err := checkFault(err, kind, phrases); err != nil {
		t.Errorf("%.200q: %v", rec.Value, err)
	}
}

func checkFault(err error, kind fault.Kind, phrases []string) error {
	if err == nil {
		return errors.New("no error")
	}
	isMissing := func(phrase string) bool { return !strings.Contains(err.Error(), phrase) }
	if fault.KindOf(err) != kind || slices.ContainsFunc(phrases, isMissing) {
		return fmt.Errorf("got %w (kind %d), want kind %d with %q", err, fault.KindOf(err), kind, phrases)
	}
	return nil
}

// Fuzz checks that any message is either read or a bad record, and that a decoder which has seen
// others reads it as a new one does.
func Fuzz(f *testing.F, formats []format.Format, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	var used []format.Decoder
	for _, each := range formats {
		used = append(used, each.NewDecoder())
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		rec := Record(message)
		for i, each := range formats {
			rows, err := Rows(t.Context(), each.NewDecoder(), rec)
			if err != nil && fault.KindOf(err) != fault.BadRecord {
				t.Fatalf("format %d: %v is not a bad record", i, err)
			}
			again, errAgain := Rows(t.Context(), used[i], rec)
			if (err == nil) != (errAgain == nil) || (err == nil && rows != again) {
				t.Fatalf("format %d: a new decoder gives %s (%v), a used one %s (%v)", i, rows, err, again, errAgain)
			}
		}
	})
}
