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

// epochEnd asks a partition's leader for the first offset that was written under a later epoch than
// the given one, or math.MaxInt64 if it knows of none. The leader knows that even after compaction.
func (c *Client) epochEnd(ctx context.Context, at leader, p topic.Partition, epoch int32) (int64, error) {
	// sarama lacks OffsetForLeaderEpoch. Every broker since Kafka 2.3 takes its version 3.
	const apiKey, version, consumerID = 23, 3, math.MaxUint32
	wire := binary.BigEndian
	request := make([]byte, 4) // its size
	request = wire.AppendUint16(request, apiKey)
	request = wire.AppendUint16(request, version)
	request = wire.AppendUint32(request, 0) // correlation id
	request = appendString(request, c.options.ClientID)
	request = wire.AppendUint32(request, consumerID)
	request = wire.AppendUint32(request, 1) // topics
	request = appendString(request, p.Topic)
	request = wire.AppendUint32(request, 1) // partitions
	request = wire.AppendUint32(request, uint32(p.Number))
	request = wire.AppendUint32(request, uint32(at.epoch))
	request = wire.AppendUint32(request, uint32(epoch))
	wire.PutUint32(request, uint32(len(request)-4))

	// The answer follows the size, the correlation id, the throttle time, and the topic with its two counts.
	const codeAt, epochAt, endAt, answerBytes = 0, 6, 10, 18
	answerAt := 22 + len(p.Topic)
	response := make([]byte, answerAt+answerBytes)
	if err := c.use(ctx, route{at.address, otherRequests}, func(conn *conn) error { return conn.roundTrip(request, response) }); err != nil {
		return 0, err
	}
	answer := response[answerAt:]
	if err := refusal(sarama.KError(wire.Uint16(answer[codeAt:])), p, "Describe on the topic"); err != nil {
		return 0, err
	}
	// An answer is about the epoch that was asked for, or the last one before it.
	if end := int64At(answer, endAt); end >= 0 && int32At(answer, epochAt) <= epoch {
		return end, nil
	}
	return math.MaxInt64, nil
}

func appendString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

// roundTrip sends a request past sarama, which does not read while it awaits nothing. The response
// must fill its buffer exactly, and begin with its throttle time.
func (c *conn) roundTrip(request, response []byte) error {
	if err := c.socket.SetDeadline(time.Now().Add(attemptTimeout)); err != nil {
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
	c.socket.throttle = time.Duration(int32At(response, 8)) * time.Millisecond
	return err
}
