package wire

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"github.com/IBM/sarama"

	"millrace/connectors/memory"
	"millrace/internal/topic"
)

// The versions of Fetch whose responses can be split.
const (
	minFetchVersion = 4
	// FetchVersion is the one to request. It is the last whose fields have fixed sizes, and the next one adds
	// nothing that sarama can use.
	FetchVersion = 11
)

// maxWireBytes bounds the records of one response, before they are decompressed.
const maxWireBytes = 100 << 20

var errBadResponse = errors.New("its response to a fetch is malformed")

// fetchSplitter reads one Fetch response. After an error it reads only zeros.
type fetchSplitter struct {
	in      *bufio.Reader
	version int
	// left counts the bytes of the response that are still unread.
	left int
	err  error

	stripped []byte
	records  *Buffer
}

// splitFetchResponse reads a Fetch response. It returns a valid response that has every field but the records,
// and a Buffer that has the records.
func splitFetchResponse(in *bufio.Reader, version int, meter *memory.Meter) ([]byte, *Buffer, error) {
	if version < minFetchVersion {
		return nil, nil, sarama.ErrUnsupportedVersion
	}
	s := fetchSplitter{in: in, version: version, left: 4}
	s.left = s.copyInt32()
	s.records = newBuffer(min(max(s.left, 0), MaxFetchBytes), meter)
	s.copyBytes(8) // correlation id, throttle time
	if version >= 7 {
		s.copyBytes(6) // error code, session id
	}
	for topics := s.copyInt32(); topics > 0 && s.err == nil; topics-- {
		nameLength := int(binary.BigEndian.Uint16(s.copyBytes(2)))
		topicName := string(s.copyBytes(nameLength))
		for partitions := s.copyInt32(); partitions > 0 && s.err == nil; partitions-- {
			s.splitPartition(topicName)
		}
	}
	if s.err != nil || s.left != 0 {
		return nil, nil, cmp.Or(s.err, errBadResponse)
	}
	binary.BigEndian.PutUint32(s.stripped, uint32(len(s.stripped)-4))
	return s.stripped, s.records, nil
}

func (s *fetchSplitter) splitPartition(topicName string) {
	p := topic.Partition{Topic: topicName, Number: int32(s.copyInt32())}
	s.copyBytes(18) // error code, high watermark, last stable offset
	if s.version >= 5 {
		s.copyBytes(8) // log start offset
	}
	for aborted := s.copyInt32(); aborted > 0 && s.err == nil; aborted-- {
		s.copyBytes(16) // producer id, first offset
	}
	if s.version >= 11 {
		s.copyBytes(4) // preferred read replica
	}
	size := s.copyInt32()
	// In the stripped response, the size of the record set is zero.
	clear(s.stripped[len(s.stripped)-4:])
	if size > 0 {
		s.records.sets[p] = s.readRecordSet(p, size)
	}
}

// read fills dst.
func (s *fetchSplitter) read(dst []byte) {
	s.left -= len(dst)
	if s.left < 0 {
		s.err = cmp.Or(s.err, errBadResponse)
	}
	if s.err == nil {
		_, s.err = io.ReadFull(s.in, dst)
	}
}

// copyBytes copies the next n bytes to the stripped response, and returns them.
func (s *fetchSplitter) copyBytes(n int) []byte {
	s.stripped = append(s.stripped, make([]byte, n)...)
	copied := s.stripped[len(s.stripped)-n:]
	s.read(copied)
	return copied
}

func (s *fetchSplitter) copyInt32() int { return int(int32At(s.copyBytes(4), 0)) }

// readRecordSet reads one partition's batches. If there is no room for them, it keeps only the header of the first,
// so that an error can name its offsets.
func (s *fetchSplitter) readRecordSet(p topic.Partition, size int) []byte {
	if size > s.left {
		s.err = cmp.Or(s.err, errBadResponse)
		return nil
	}
	buf := s.records
	var set []byte
	if buf.received.size()+size <= maxWireBytes {
		if err := buf.received.reserve(buf.meter, size); err == nil {
			set = buf.received.take(size)
		} else if len(buf.sets) == 0 {
			buf.outOfMemory[p] = err
		}
	}
	if set == nil {
		set = make([]byte, min(size, batchHeaderBytes))
	}
	s.read(set)
	if s.err == nil {
		skipped := size - len(set)
		_, s.err = s.in.Discard(skipped)
		s.left -= skipped
	}
	return set
}
