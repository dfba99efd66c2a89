package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/IBM/sarama"
)

// maxHeadBytes has room for the aborted transactions that precede a batch's header.
const maxHeadBytes = 1 << 20

// batchHeader describes the first batch of a response.
type batchHeader struct {
	found       bool
	first, last int64
	epoch       int32
	// end is the partition's last stable offset.
	end int64
	// unreadable says why the batch's records cannot be decoded.
	unreadable error
}

// readBatchHeader reads the start of a response about one partition. When a batch is corrupt or too
// large sarama tells nothing about it, not even which offsets it holds.
func readBatchHeader(s *socket, version int16) (batchHeader, error) {
	if version != fetchVersion {
		return batchHeader{}, sarama.ErrUnsupportedVersion
	}
	var source io.Reader = bytes.NewReader(s.head)
	if int64(len(s.head)) == s.received {
		// sarama does not read on in a response that is over its limit.
		source = io.MultiReader(source, s.Conn)
	}
	var err error
	read := func(skip int64, into any) {
		if err == nil {
			_, err = io.CopyN(io.Discard, source, skip)
			err = errors.Join(err, binary.Read(source, binary.BigEndian, into))
		}
	}
	var nameLength int16
	read(22, &nameLength) // after size, correlation id, throttle time, error, session and number of topics
	var partition struct {
		StableOffset, StartOffset int64
		Aborted                   int32
	}
	read(int64(nameLength)+18, &partition) // after name, number of partitions, partition, error and high watermark
	var size int32
	read(16*int64(max(0, partition.Aborted))+4, &size) // after aborted transactions and preferred replica
	if err != nil || size <= 0 {
		return batchHeader{end: partition.StableOffset}, err
	}
	var batch struct {
		Offset        int64
		Length, Epoch int32
		Magic         int8
	}
	read(0, &batch)
	header := batchHeader{found: true, first: batch.Offset, last: batch.Offset, epoch: noEpoch, end: partition.StableOffset}
	// The older formats have no epoch, and a wrapper bears the offset of its last message.
	if batch.Magic >= 2 {
		var lastDelta int32
		read(6, &lastDelta) // after checksum and attributes
		header.last, header.epoch = batch.Offset+int64(lastDelta), batch.Epoch
	}
	return header, err
}
