package kafka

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

// maxWireBytes bounds the records of one response, as they come.
const maxWireBytes = 100 << 20

var errBadResponse = errors.New("its response to a fetch is malformed")

// sifter reads one response to a fetch. After an error it reads only zeros.
type sifter struct {
	in       *bufio.Reader
	left     int
	envelope []byte
	err      error
}

// sift splits a response to a fetch into its records, and the same response without any.
func sift(in *bufio.Reader, version int, meter *memory.Meter) (envelope []byte, h *haul, err error) {
	if version < 4 {
		return nil, nil, sarama.ErrUnsupportedVersion
	}
	since := func(first, size int) int { return size * count(version >= first) }
	s := sifter{in: in, left: 4}
	s.left = s.number()
	h = newHaul(min(max(s.left, 0), maxFetch), meter)
	s.pass(8 + since(7, 6)) // correlation id and throttle time; error and session
	for topics := s.number(); topics > 0 && s.err == nil; topics-- {
		topicName := string(s.pass(int(binary.BigEndian.Uint16(s.pass(2)))))
		for partitions := s.number(); partitions > 0 && s.err == nil; partitions-- {
			p := topic.Partition{Topic: topicName, Number: int32(s.number())}
			s.pass(18 + since(5, 8)) // error, high watermark and stable offset; start offset
			for aborted := s.number(); aborted > 0 && s.err == nil; aborted-- {
				s.pass(16)
			}
			s.pass(since(11, 4)) // preferred replica
			size := s.number()
			if clear(s.envelope[len(s.envelope)-4:]); size > 0 {
				h.sets[p] = s.records(p, size, h)
			}
		}
	}
	if s.err != nil || s.left != 0 {
		return nil, nil, cmp.Or(s.err, errBadResponse)
	}
	binary.BigEndian.PutUint32(s.envelope, uint32(len(s.envelope)-4))
	return s.envelope, h, nil
}

// read fills dst.
func (s *sifter) read(dst []byte) {
	if s.left -= len(dst); s.left < 0 {
		s.err = cmp.Or(s.err, errBadResponse)
	}
	if s.err == nil {
		_, s.err = io.ReadFull(s.in, dst)
	}
}

// pass moves n bytes to the envelope, and returns them.
func (s *sifter) pass(n int) []byte {
	s.envelope = append(s.envelope, make([]byte, n)...)
	passed := s.envelope[len(s.envelope)-n:]
	s.read(passed)
	return passed
}

func (s *sifter) number() int { return int(int32(binary.BigEndian.Uint32(s.pass(4)))) }

// records reads one partition's batches. Of more than fit, it keeps enough to name the first.
func (s *sifter) records(p topic.Partition, size int, h *haul) []byte {
	if size > s.left {
		s.err = cmp.Or(s.err, errBadResponse)
		return nil
	}
	var set []byte
	if h.wire.size()+size <= maxWireBytes {
		if err := h.wire.reserve(h.meter, size); err == nil {
			set = h.wire.take(size)
		} else if len(h.sets) == 0 {
			h.short[p] = err
		}
	}
	if set == nil {
		set = make([]byte, min(size, batchHeaderBytes))
	}
	kept := len(set)
	if s.read(set); s.err == nil {
		_, s.err = s.in.Discard(size - kept)
		s.left -= size - kept
	}
	return set
}
