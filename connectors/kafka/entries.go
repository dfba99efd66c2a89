package kafka

import (
	"iter"
	"math"

	"millrace/connectors/record"
	"millrace/internal/topic"
)

const (
	noMillis = -1
	// broken is an index past any data. Reading on from it gives it again.
	broken = math.MaxInt32
)

// entry says where the parts of one record lie. It has no pointers for the collector to follow.
type entry struct {
	offset, millis      int64
	key, value, headers span
}

// span is some bytes of a batch's data, or null if its length is negative.
type span struct{ at, length int32 }

func (s span) of(data []byte) []byte {
	if s.length < 0 {
		return nil
	}
	end := s.at + s.length
	return data[s.at:end:end]
}

// varint reads the number at i, and returns the index after it. Unlike binary.Varint, it is inlined.
func varint(data []byte, i int) (int64, int) {
	var u uint64
	for shift := 0; uint(i) < uint(len(data)) && shift < 64; shift += 7 {
		b := data[i]
		if u, i = u|uint64(b&0x7f)<<(shift&63), i+1; b < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return 0, broken
}

// spanAt takes so many bytes from i on, and returns the index after them.
func spanAt(data []byte, length int64, i int) (span, int) {
	if length < -1 || length > int64(len(data)-i) {
		return span{}, broken
	}
	return span{int32(i), int32(length)}, i + int(max(length, 0))
}

func nextSpan(data []byte, i int) (span, int) {
	length, i := varint(data, i)
	return spanAt(data, length, i)
}

// findEntries finds the records that make up data, and reports whether they are well formed and as
// many as entries. It also returns the most headers that one of them has.
func findEntries(entries []entry, data []byte, offset, millis int64) (headers int, ok bool) {
	i := 0
	for at := range entries {
		e := &entries[at]
		var n, size int64
		size, i = varint(data, i)
		start := i
		n, i = varint(data, i+1) // after the attributes, which have no meaning
		e.millis = millis + n
		n, i = varint(data, i)
		e.offset = offset + n
		n, i = varint(data, i)
		e.key, i = spanAt(data, n, i)
		n, i = varint(data, i)
		e.value, i = spanAt(data, n, i)
		n, i = varint(data, i)
		first := i
		headers = max(headers, int(n))
		for ; n > 0 && i != broken; n-- {
			_, i = nextSpan(data, i)
			_, i = nextSpan(data, i)
		}
		if i == broken || int64(i-start) != size {
			return 0, false
		}
		e.headers = span{int32(first), int32(i - first)}
	}
	return headers, i == len(data)
}

func noRecords(func(*record.Record) bool) {}

func recordsOf(p topic.Partition, batches []batch) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) {
		rec := &record.Record{Partition: p}
		for i := range batches {
			data, entries := batches[i].data, batches[i].entries
			for j := range entries {
				e := &entries[j]
				rec.Offset, rec.Millis, rec.Key, rec.Value, rec.Headers = e.offset, e.millis, e.key.of(data), e.value.of(data), rec.Headers[:0]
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
