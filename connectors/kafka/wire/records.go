package wire

import (
	"iter"
	"math"

	"millrace/connectors/record"
	"millrace/internal/topic"
)

const (
	noMillis = -1
	// badIndex is what the readers below return for malformed data. It is past the end of any data, so reading from it
	// gives badIndex again, and one check after a whole record is enough.
	badIndex = math.MaxInt32
)

// entry says where the parts of one record are. It has no pointers, so the garbage collector does not scan it.
type entry struct {
	offset, millis      int64
	key, value, headers span
}

// span is a range of a batch's data, or null if its length is negative.
type span struct{ at, length int32 }

func (s span) of(data []byte) []byte {
	if s.length < 0 {
		return nil
	}
	end := s.at + s.length
	return data[s.at:end:end]
}

// varint reads the number at index i, and returns the index after it. Unlike binary.Varint, it is inlined.
func varint(data []byte, i int) (int64, int) {
	var u uint64
	for shift := 0; uint(i) < uint(len(data)) && shift < 64; shift += 7 {
		b := data[i]
		u |= uint64(b&0x7f) << (shift & 63)
		i++
		if b < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return 0, badIndex
}

// spanAt returns the span of length bytes at index i, and the index after it.
func spanAt(data []byte, length int64, i int) (span, int) {
	if length < -1 || length > int64(len(data)-i) {
		return span{}, badIndex
	}
	return span{int32(i), int32(length)}, i + int(max(length, 0))
}

// nextSpan reads a length at index i, and returns the span that follows it.
func nextSpan(data []byte, i int) (span, int) {
	length, i := varint(data, i)
	return spanAt(data, length, i)
}

// findEntries fills entries from the records in data, whose offsets and times are relative to the given ones. It
// reports whether the records are well formed and exactly as many as the entries. It also returns the largest number
// of headers that one of them has.
func findEntries(entries []entry, data []byte, baseOffset, baseMillis int64) (maxHeaders int, ok bool) {
	i := 0
	for at := range entries {
		e := &entries[at]
		var n, size int64
		size, i = varint(data, i)
		start := i
		n, i = varint(data, i+1) // The record's attributes byte is unused, and is skipped.
		e.millis = baseMillis + n
		n, i = varint(data, i)
		e.offset = baseOffset + n
		// nextSpan is too large to be inlined, so it is spelled out for the key and the value.
		n, i = varint(data, i)
		e.key, i = spanAt(data, n, i)
		n, i = varint(data, i)
		e.value, i = spanAt(data, n, i)
		n, i = varint(data, i)
		headersAt := i
		maxHeaders = max(maxHeaders, int(n))
		for ; n > 0 && i != badIndex; n-- {
			_, i = nextSpan(data, i)
			_, i = nextSpan(data, i)
		}
		if i == badIndex || int64(i-start) != size {
			return 0, false
		}
		e.headers = span{int32(headersAt), int32(i - headersAt)}
	}
	return maxHeaders, i == len(data)
}

// Records yields the records of a partition's batches, all through the same Record.
func Records(p topic.Partition, batches []Batch) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) {
		rec := &record.Record{Partition: p}
		for i := range batches {
			data, entries := batches[i].data, batches[i].entries
			for j := range entries {
				e := &entries[j]
				rec.Offset = e.offset
				rec.Millis = e.millis
				rec.Key = e.key.of(data)
				rec.Value = e.value.of(data)
				rec.Headers = rec.Headers[:0]
				for at := int(e.headers.at); at < int(e.headers.at+e.headers.length); {
					var key, value span
					key, at = nextSpan(data, at)
					value, at = nextSpan(data, at)
					rec.Headers = append(rec.Headers, record.Header{Key: key.of(data), Value: value.of(data)})
				}
				if !yield(rec) {
					return
				}
			}
		}
	}
}
