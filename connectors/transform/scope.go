package transform

import (
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// Scope is what a Source can refer to: the current row and the record that it came from.
type Scope struct {
	Record *record.Record
	Row    *format.Value
	// Decoded is the Builder that the value's decoder writes to. Its Schema and Shape describe the current row,
	// and are nil once a stage has changed that.
	Decoded format.Builder
	// Scratch holds the last value that Find had to build. Others may use it until the next call of Find.
	Scratch format.Builder

	// original is the row before any reshape.N, or nil if there is none. It need not be in Decoded, because
	// a decoder may emit a row from a Builder of its own.
	original *format.Value
	// key is the decoded key, or nil.
	key *format.Value
	// keyErr says why the key could not be decoded. It matters only to a row that needs the key.
	keyErr error
}

// OriginalRow returns the current row as it was before any reshape.N.
func (s *Scope) OriginalRow() *format.Value {
	if s.original != nil {
		return s.original
	}
	return s.Row
}

// Find returns a source's value, or nil if it is absent. The value is valid until the next call.
func (s *Scope) Find(src *Source) (*format.Value, error) {
	var v format.Value
	switch src.Part {
	case RowPath:
		return src.Path.Follow(s.Row), nil
	case KeyPath:
		return src.Path.Follow(s.key), s.keyErr
	case EachPath:
		s.Scratch.Reset()
		if err := src.Path.collect(s.Row, &s.Scratch); err != nil {
			return nil, err
		}
		return s.Scratch.Root(), nil
	case AllHeaders, HeaderNames, HeaderValues:
		return s.headers(src.Part)
	case WholeValue:
		v = textOrNull(s.Record.Value)
	case WholeKey:
		v = textOrNull(s.Record.Key)
	case OneHeader:
		found := false
		// Of several headers with one name the last counts, as in Kafka's own clients.
		for _, h := range s.Record.Headers {
			if string(h.Key) == src.Header {
				v = textOrNull(h.Value)
				found = true
			}
		}
		if !found {
			return nil, nil
		}
	case TopicName:
		v = format.Value{Kind: format.Text, S: s.Record.Partition.Topic}
	case PartitionNumber:
		v = format.OfInt(int64(s.Record.Partition.Number))
	case OffsetNumber:
		v = format.OfInt(s.Record.Offset)
	case TimeInMillis, TimeInSeconds:
		if s.Record.Millis < 0 {
			return nil, nil
		}
		v = format.OfTime(format.Instant, s.Record.Millis, format.Millis)
		if src.Part == TimeInSeconds {
			v.Scale = uint8(format.Seconds)
		}
	}
	s.Scratch.Reset()
	err := s.Scratch.Add("", v)
	return s.Scratch.Root(), err
}

func (s *Scope) headers(part Part) (*format.Value, error) {
	kind := format.Array
	if part == AllHeaders {
		kind = format.Object
	}
	s.Scratch.Reset()
	mark, err := s.Scratch.Open("", kind)
	for i := 0; i < len(s.Record.Headers) && err == nil; i++ {
		h := s.Record.Headers[i]
		if part == HeaderNames {
			h.Value = h.Key
		}
		err = s.Scratch.Add(format.View(h.Key), textOrNull(h.Value))
	}
	return s.Scratch.Close(mark), err
}

func textOrNull(b []byte) format.Value {
	if b == nil {
		return format.Value{}
	}
	return format.OfText(b)
}
