// Package joined prepares messages for the server to parse, as format=clickhouse:<Format> asks.
//
// The server sees the messages of a block as one stream, in which a message that ends inside a quote
// or a value would swallow the start of the next. So a format is taken only if each message can be
// shown to end where a row does.
package joined

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

// Prefix precedes the name of the server's format.
const Prefix = "clickhouse:"

// Format is one of the server's formats. Its decoders give each message as one value, for a Framer.
type Format struct {
	Name string
	rule
}

// rule says how the messages of one of the server's formats are checked.
type rule struct {
	// frame checks a message and adds it to the Framer's bytes, ready to be followed by another.
	frame func(f *Framer, message string) error
	// binary is set if spaces and a byte-order mark are data like any other.
	binary bool
	// flat is set when the server would read an unclosed array or tuple past the end of its line.
	flat bool
	// named is set when each field starts with its name.
	named bool
	// skipsByType is set when the end of a row is found from the types of the columns.
	skipsByType bool
}

var rules = map[string]rule{
	"JSONEachRow":               {frame: frameObjects},
	"JSONLines":                 {frame: frameObjects},
	"JSONL":                     {frame: frameObjects},
	"NDJSON":                    {frame: frameObjects},
	"JSONStringsEachRow":        {frame: frameObjects},
	"JSONAsString":              {frame: frameObjects},
	"JSONAsObject":              {frame: frameObjects},
	"JSONCompactEachRow":        {frame: frameArrays},
	"JSONCompactStringsEachRow": {frame: frameArrays},
	"CSV":                       {frame: frameCSV},
	"TSV":                       {frame: frameEscaped, flat: true},
	"TabSeparated":              {frame: frameEscaped, flat: true},
	"TSKV":                      {frame: frameEscaped, flat: true, named: true},
	"TSVRaw":                    {frame: frameTabs, flat: true},
	"TabSeparatedRaw":           {frame: frameTabs, flat: true},
	"LineAsString":              {frame: frameLines},
	"Regexp":                    {frame: frameLines},
	"RowBinary":                 {frame: frameRowBinary, binary: true, skipsByType: true},
	"MsgPack":                   {frame: frameMsgPack, binary: true},
	"BSONEachRow":               {frame: frameBSON, binary: true},
}

// Lookup returns the format of a name, in any letter case.
func Lookup(name string) (*Format, error) {
	for known, r := range rules {
		if strings.EqualFold(name, known) {
			return &Format{Name: known, rule: r}, nil
		}
	}
	for _, own := range []string{"avro", "protobuf", "csv", "tsv"} {
		if strings.HasPrefix(strings.ToLower(name), own) {
			return nil, fmt.Errorf("messages in %s cannot be joined into one block; use format=%s", name, own)
		}
	}
	return nil, fmt.Errorf("%q is not a format whose messages can be joined into one block; those are %s",
		name, strings.Join(slices.Sorted(maps.Keys(rules)), ", "))
}

// Check says why messages for a table cannot be joined, or returns nil.
func (f *Format) Check(t *column.Table, schema *column.Schema) error {
	for i, def := range t.Columns {
		switch {
		case def.Default == column.DefaultBatchTime:
			return fmt.Errorf("column %q defaults to the time of the insert and decides where a row is filed, so a resend "+
				"could repeat rows; use a format that Millrace decodes, or drop the DEFAULT", def.Name)
		case f.flat && schema.IsComposite(i):
			return fmt.Errorf("an unclosed value for column %q could swallow the next message; use format=tsv", def.Name)
		case f.skipsByType && !schema.CanSkip(i):
			return fmt.Errorf("the end of a value for column %q cannot be found in RowBinary; use another format", def.Name)
		}
	}
	return nil
}

// Framer checks the messages for one table, on one goroutine at a time.
type Framer struct {
	rule
	table   *column.Table
	schema  *column.Schema
	objects json.Decoder
	scanned format.Builder
	bytes   []byte
}

// NewFramer returns a Framer for a table that has passed Check.
func (f *Format) NewFramer(t *column.Table, schema *column.Schema) *Framer {
	framer := &Framer{rule: f.rule, table: t, schema: schema}
	framer.scanned.Row = framer.addObject
	return framer
}

// CountIn makes a meter count the memory that checking a message takes.
func (f *Framer) CountIn(meter *memory.Meter) { f.scanned.Memory = meter }

// Frame appends a message to a block, or returns a bad record.
func (f *Framer) Frame(block []byte, message string) ([]byte, error) {
	f.bytes = block
	err := f.frame(f, message)
	f.scanned.Reset()
	f.scanned.Trim()
	block = f.bytes
	f.bytes = nil
	return block, err
}

// NewDecoder implements format.Format.
func (f *Format) NewDecoder() format.Decoder { return f }

// Decode implements format.Decoder.
func (f *Format) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	message := format.View(rec.Value)
	if !f.binary {
		// The server would skip a byte-order mark, but only in a block's first message.
		for strings.HasPrefix(message, json.ByteOrderMark) {
			message = message[len(json.ByteOrderMark):]
		}
		if strings.Trim(message, " \r\n") == "" {
			return nil
		}
	}
	if message == "" {
		return nil
	}
	if err := out.Add("", format.Value{Kind: format.Bytes, S: message}); err != nil {
		return err
	}
	return out.EndRow()
}
