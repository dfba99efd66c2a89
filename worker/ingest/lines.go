package ingest

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"iter"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/worker/api"
)

const (
	// maxBadLines keeps a small body from becoming gigabytes of dead letters.
	maxBadLines = 10_000
	// treeBytes is the longest line that is decoded here. Its tree can take 30 times as much.
	treeBytes = 64 << 10
)

var (
	errNoObject = errors.New("not a JSON object; send one object on each line")
	errNotJSON  = errors.New("malformed JSON")
)

// badLine is a line that cannot go to the topic, and why.
type badLine struct {
	number int
	text   []byte
	cause  error
}

// lines gives the lines that are not blank, trimmed, with their numbers as an editor counts them.
func lines(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number := 0
		for line := range bytes.Lines(text) {
			number++
			// Files that were joined have a byte-order mark in the middle.
			line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(json.ByteOrderMark)))
			if len(line) > 0 && !yield(number, line) {
				return
			}
		}
	}
}

// screen finds the lines that are not JSON objects, and the length of the longest line.
func screen(text []byte, lineLimit int) (bad []badLine, longest int, err error) {
	check, first := newCheck(), true
	for number, line := range lines(text) {
		if longest = max(longest, len(line)); longest > lineLimit {
			return nil, 0, api.Errorf(api.TooLarge,
				"line %d is over this worker's limit of %d MiB for a message; nothing was stored, so send the others again", number, lineLimit>>20)
		}
		if cause := check(line); cause != nil {
			if first && spansLines(text) {
				return nil, 0, api.Errorf(api.Invalid,
					"the JSON that starts at line %d runs over several lines, so nothing was stored; send one object on each line, as jq -c writes them", number)
			}
			if bad = append(bad, badLine{number, line, cause}); len(bad) > maxBadLines {
				return nil, 0, api.Errorf(api.Invalid,
					"over %d lines are not JSON objects, so nothing was stored; the first is line %d: %v", maxBadLines, bad[0].number, bad[0].cause)
			}
		}
		first = false
	}
	return bad, longest, nil
}

// spansLines reports whether text starts with pretty-printed JSON. Line by line, an object inside
// that would pass for an event, and no replay could put the rest together again.
func spansLines(text []byte) bool {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte(json.ByteOrderMark)))
	if stdjson.Valid(text) {
		return bytes.ContainsRune(text, '\n')
	}
	var value stdjson.RawMessage
	err := stdjson.NewDecoder(bytes.NewReader(text[:min(len(text), treeBytes)])).Decode(&value)
	return err == nil && bytes.ContainsRune(value, '\n')
}

// newCheck returns a check that uses the connector's own decoder, so that the two agree on what JSON is.
func newCheck() func(line []byte) error {
	var decoder json.Decoder
	objects := 0
	tree := format.Builder{Row: func(row *format.Value) error {
		if objects++; row.Kind != format.Object {
			return errNoObject
		}
		return nil
	}}
	return func(line []byte) error {
		// The decoder would advise another format, which events cannot have.
		if c := line[0]; c > ' ' && c <= '~' && c != '{' && c != '[' {
			return errNoObject
		}
		if len(line) > treeBytes {
			return checkLong(line)
		}
		objects = 0
		if err := decoder.Rows(format.View(line), &tree); err != nil {
			tree.Reset()
			return err
		}
		if objects == 0 {
			return errNoObject
		}
		return nil
	}
}

func checkLong(line []byte) error {
	if !stdjson.Valid(line) {
		return errNotJSON
	}
	if bytes.TrimLeft(bytes.TrimPrefix(line, []byte("[")), " \t")[0] != '{' {
		return errNoObject
	}
	return nil
}
