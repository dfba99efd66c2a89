package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

var errBadEpochResponse = errors.New("its response to OffsetForLeaderEpoch is malformed")

// EpochEnd queries a partition's leader for the first offset that was written under a later epoch than the given one.
// It returns math.MaxInt64 if there is none. The leader knows the offset even after compaction has removed the record.
func (c *Client) EpochEnd(ctx context.Context, leader Leader, p topic.Partition, epoch int32) (int64, error) {
	request := encodeEpochRequest(c.options.ClientID, p, leader.Epoch, epoch)
	// The partition's result follows the size, the correlation id, the throttle time, and the topic with its two counts.
	const errorCodeAt, epochAt, endAt, resultBytes = 0, 6, 10, 18
	resultAt := 22 + len(p.Topic)
	response := make([]byte, resultAt+resultBytes)
	err := c.withConn(ctx, route{leader.Address, otherRequests}, func(conn *conn) error {
		return conn.roundTrip(request, response)
	})
	if err != nil {
		return 0, err
	}
	result := response[resultAt:]
	code := sarama.KError(binary.BigEndian.Uint16(result[errorCodeAt:]))
	if err := ResponseError(code, p.String(), "Describe on the topic"); err != nil {
		return 0, err
	}
	// A usable result is about the requested epoch, or about the last one before it.
	end := int64(binary.BigEndian.Uint64(result[endAt:]))
	if end >= 0 && int32At(result, epochAt) <= epoch {
		return end, nil
	}
	return math.MaxInt64, nil
}

// encodeEpochRequest encodes an OffsetForLeaderEpoch request, which sarama lacks. Every broker since Kafka 2.3 supports
// its version 3.
func encodeEpochRequest(clientID string, p topic.Partition, currentEpoch, epoch int32) []byte {
	const apiKey, version, consumerID = 23, 3, math.MaxUint32
	request := make([]byte, 4) // its size
	request = binary.BigEndian.AppendUint16(request, apiKey)
	request = binary.BigEndian.AppendUint16(request, version)
	request = binary.BigEndian.AppendUint32(request, 0) // correlation id
	request = appendString(request, clientID)
	request = binary.BigEndian.AppendUint32(request, consumerID)
	request = binary.BigEndian.AppendUint32(request, 1) // topics
	request = appendString(request, p.Topic)
	request = binary.BigEndian.AppendUint32(request, 1) // partitions
	request = binary.BigEndian.AppendUint32(request, uint32(p.Number))
	request = binary.BigEndian.AppendUint32(request, uint32(currentEpoch))
	request = binary.BigEndian.AppendUint32(request, uint32(epoch))
	binary.BigEndian.PutUint32(request, uint32(len(request)-4))
	return request
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

func appendString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

// roundTrip sends a request without sarama. That is safe because sarama reads only while it awaits a response.
// The response must fill its buffer exactly, and its body must begin with a throttle time.
func (c *conn) roundTrip(request, response []byte) error {
	if err := c.socket.SetDeadline(time.Now().Add(AttemptTimeout)); err != nil {
		return err
	}
	if _, err := c.socket.Write(request); err != nil {
		return err
	}
	if _, err := io.ReadFull(c.socket, response[:4]); err != nil {
		return err
	}
	if int(int32At(response, 0)) != len(response)-4 {
		return errBadEpochResponse
	}
	_, err := io.ReadFull(c.socket, response[4:])
	c.socket.Throttle = time.Duration(int32At(response, 8)) * time.Millisecond
	return err
}
