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
	// maxDecodedBytes is the longest line that is decoded into a tree, which can take 30 times the line's size.
	// A longer line gets only a check of its syntax.
	maxDecodedBytes = 64 << 10
)

var (
	errNotObject = errors.New("not a JSON object; send one object on each line")
	errNotJSON   = errors.New("malformed JSON")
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

// validateLines returns the lines that are not JSON objects, and the length of the longest line.
// An error rejects the whole body.
func validateLines(text []byte, lineLimit int) (bad []badLine, longest int, err error) {
	check := newLineCheck()
	count := 0
	for number, line := range lines(text) {
		count++
		if len(line) > lineLimit {
			return nil, 0, api.Errorf(api.TooLarge, "line %d is over this worker's limit of %d MiB for a message; "+
				"nothing was stored, so send the others again", number, lineLimit>>20)
		}
		longest = max(longest, len(line))
		cause := check(line)
		if cause == nil {
			continue
		}
		if count == 1 && startsWithMultilineJSON(text) {
			return nil, 0, api.Errorf(api.Invalid, "the JSON that starts at line %d runs over several lines, "+
				"so nothing was stored; send one object on each line, as jq -c writes them", number)
		}
		bad = append(bad, badLine{number: number, text: line, cause: cause})
		if len(bad) > maxBadLines {
			return nil, 0, api.Errorf(api.Invalid, "over %d lines are not JSON objects, so nothing was stored; "+
				"the first is line %d: %v", maxBadLines, bad[0].number, bad[0].cause)
		}
	}
	return bad, longest, nil
}

// startsWithMultilineJSON reports whether text starts with pretty-printed JSON. If that were read
// line by line, a nested object could be loaded as an event, and the other lines could never be replayed.
func startsWithMultilineJSON(text []byte) bool {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte(json.ByteOrderMark)))
	if stdjson.Valid(text) {
		return bytes.ContainsRune(text, '\n')
	}
	var value stdjson.RawMessage
	err := stdjson.NewDecoder(bytes.NewReader(text[:min(len(text), maxDecodedBytes)])).Decode(&value)
	return err == nil && bytes.ContainsRune(value, '\n')
}

// newLineCheck returns a check that uses the connector's own decoder, so that the two agree on what JSON is.
func newLineCheck() func(line []byte) error {
	var decoder json.Decoder
	objects := 0
	tree := format.Builder{Row: func(row *format.Value) error {
		objects++
		if row.Kind != format.Object {
			return errNotObject
		}
		return nil
	}}
	return func(line []byte) error {
		// For plain text the decoder's error suggests another format, but events can only be JSON.
		first := line[0]
		isPrintable := first > ' ' && first <= '~'
		if isPrintable && first != '{' && first != '[' {
			return errNotObject
		}
		if len(line) > maxDecodedBytes {
			return checkLongLine(line)
		}
		objects = 0
		if err := decoder.Rows(format.View(line), &tree); err != nil {
			tree.Reset()
			return err
		}
		if objects == 0 {
			return errNotObject
		}
		return nil
	}
}

// checkLongLine accepts an object, or an array that starts with one.
func checkLongLine(line []byte) error {
	if !stdjson.Valid(line) {
		return errNotJSON
	}
	if bytes.TrimLeft(bytes.TrimPrefix(line, []byte("[")), " \t")[0] != '{' {
		return errNotObject
	}
	return nil
}
