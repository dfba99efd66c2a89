// Package record holds the Kafka record as decoders see it, free of any client library.
package record

import (
	"bytes"

	"millrace/internal/topic"
)

// MaxMessageBytes bounds one message, decompressed.
const MaxMessageBytes = 32 << 20

// Header is one record header.
type Header struct{ Key, Value []byte }

// Record is a view of one record. A reader reuses it, and its bytes point into the buffer of a whole fetch. So never
// append to them, and Clone a record that must outlive the call that delivered it.
type Record struct {
	Partition topic.Partition
	Offset    int64
	// Millis is the record's timestamp since the epoch, or -1 if it has none.
	Millis     int64
	Key, Value []byte
	Headers    []Header
}

// Clone copies the record and its bytes. Null keys and values stay null.
func (r *Record) Clone() Record {
	c := *r
	c.Key = bytes.Clone(r.Key)
	c.Value = bytes.Clone(r.Value)
	c.Headers = nil
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, Header{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return c
}

// Size counts the bytes of the key, the value and the headers.
func (r *Record) Size() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
