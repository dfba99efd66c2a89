package mapping

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// part is a part of a record.
type part int

const (
	rowPath part = iota
	keyPath
	// eachPath is a path in the row that has a step into every element.
	eachPath
	wholeValue
	wholeKey
	oneHeader
	allHeaders
	headerNames
	headerValues
	topicName
	partitionNumber
	offsetNumber
	timeInMillis
	timeInSeconds
)

// source says where a value comes from.
type source struct {
	part   part
	path   []step
	header string
}

// step is a field's name, or an index unless that is negative.
type step struct {
	name  string
	index int
}

// everyElement is the step [:].
var everyElement = step{index: -2}

var namedParts = map[string]part{
	"value": wholeValue, "key": wholeKey, "topic": topicName, "partition": partitionNumber,
	"offset": offsetNumber, "timestamp": timeInMillis, "headers": allHeaders,
}

// recordColumns are filled from the record, as in ClickHouse's Kafka engine.
var recordColumns = map[string]part{
	"_topic": topicName, "_partition": partitionNumber, "_offset": offsetNumber, "_key": wholeKey,
	"_timestamp": timeInSeconds, "_timestamp_ms": timeInMillis,
	"_headers": allHeaders, "_headers.name": headerNames, "_headers.value": headerValues,
}

func parseSource(text string) (source, error) {
	if p, ok := namedParts[text]; ok {
		return source{part: p}, nil
	}
	if name, ok := strings.CutPrefix(text, "header."); ok && name != "" {
		return source{part: oneHeader, header: name}, nil
	}
	for prefix, p := range map[string]part{"$": rowPath, "value": rowPath, "key": keyPath} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			switch path, ok := parsePath(rest); {
			case ok && !slices.Contains(path, everyElement):
				return source{part: p, path: path}, nil
			case ok && p == rowPath:
				return source{part: eachPath, path: path}, nil
			}
		}
	}
	return source{}, fmt.Errorf("%q is not a path such as $.a.b[0] or $['a.b'], nor key, key.PATH, header.NAME, "+
		"headers, value, topic, partition, offset or timestamp", text)
}

// parsePath reads steps such as .name, [0] and ['any name'].
func parsePath(text string) ([]step, bool) {
	var path []step
	for text != "" {
		s, ok := step{index: -1}, false
		switch {
		case text[0] == '.':
			end := 1 + strings.IndexAny(text[1:]+".", ".[")
			s.name, text = text[1:end], text[end:]
			ok = s.name != "" && s.name != "*"
		case strings.HasPrefix(text, "['"), strings.HasPrefix(text, `["`):
			s.name, text, ok = strings.Cut(text[2:], text[1:2]+"]")
		case strings.HasPrefix(text, "[:]"):
			s, text, ok = everyElement, text[3:], true
		case text[0] == '[':
			var digits string
			digits, text, ok = strings.Cut(text[1:], "]")
			index, err := strconv.ParseUint(digits, 10, 31)
			s.index, ok = int(index), ok && err == nil
		}
		if !ok {
			return nil, false
		}
		path = append(path, s)
	}
	return path, true
}

// scope is the row that is being mapped, with its record.
type scope struct {
	rec      *record.Record
	row, key *format.Value
	// keyErr says why the key could not be decoded. It matters only to a row that needs the key.
	keyErr error
	// made holds the last value that find made of a part of the record.
	made format.Builder
}

// find returns a source's value, or nil if it is absent. It is valid until the next call.
func (s *scope) find(src *source) (*format.Value, error) {
	var v format.Value
	switch src.part {
	case rowPath:
		return follow(s.row, src.path), nil
	case keyPath:
		return follow(s.key, src.path), s.keyErr
	case eachPath:
		s.made.Reset()
		if err := gather(s.row, src.path, &s.made); err != nil {
			return nil, err
		}
		return s.made.Root(), nil
	case allHeaders, headerNames, headerValues:
		return s.headers(src.part)
	case wholeValue:
		v = textOrNull(s.rec.Value)
	case wholeKey:
		v = textOrNull(s.rec.Key)
	case oneHeader:
		found := false
		for _, h := range s.rec.Headers { // of several, the last counts, as in Kafka's own clients
			if string(h.Key) == src.header {
				v, found = textOrNull(h.Value), true
			}
		}
		if !found {
			return nil, nil
		}
	case topicName:
		v = format.Value{Kind: format.Text, S: s.rec.Partition.Topic}
	case partitionNumber:
		v = format.OfInt(int64(s.rec.Partition.Number))
	case offsetNumber:
		v = format.OfInt(s.rec.Offset)
	case timeInMillis, timeInSeconds:
		if s.rec.Millis < 0 {
			return nil, nil
		}
		if v = format.OfTime(format.Instant, s.rec.Millis, format.Millis); src.part == timeInSeconds {
			v.Scale = uint8(format.Seconds)
		}
	}
	s.made.Reset()
	err := s.made.Add("", v)
	return s.made.Root(), err
}

func (s *scope) headers(p part) (*format.Value, error) {
	kind := format.Array
	if p == allHeaders {
		kind = format.Object
	}
	s.made.Reset()
	mark, err := s.made.Open("", kind)
	for i := 0; i < len(s.rec.Headers) && err == nil; i++ {
		h := s.rec.Headers[i]
		if p == headerNames {
			h.Value = h.Key
		}
		err = s.made.Add(format.View(h.Key), textOrNull(h.Value))
	}
	return s.made.Close(mark), err
}

func textOrNull(b []byte) format.Value {
	if b == nil {
		return format.Value{}
	}
	return format.OfText(b)
}

// gather adds what lies at a path, as an array for each step into every element, and null for what is absent.
func gather(v *format.Value, path []step, out *format.Builder) error {
	at := slices.Index(path, everyElement)
	if at < 0 {
		at = len(path)
	}
	switch v = follow(v, path[:at]); {
	case v == nil || v.Kind == format.Null:
		return out.Add("", format.Value{})
	case at == len(path):
		return out.Copy("", v)
	case v.Kind != format.Array:
		return fault.Badf("%s is not an array", v)
	}
	mark, err := out.Open("", format.Array)
	for element := range v.Children {
		if err == nil {
			err = gather(element, path[at+1:], out)
		}
	}
	out.Close(mark)
	return err
}

func follow(v *format.Value, path []step) *format.Value {
	for _, s := range path {
		if s.index < 0 {
			v = v.Field(s.name)
		} else {
			v = v.Element(s.index)
		}
	}
	return v
}
