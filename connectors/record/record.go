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

// Record is a view of one record. Readers reuse it and its bytes alias a whole fetch, so never
// append to them, and Clone a record that must outlive the call that it came with.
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
	c.Key, c.Value, c.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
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
