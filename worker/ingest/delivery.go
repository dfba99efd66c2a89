package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/kafka/produce"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/internal/retry"
	"millrace/internal/topic"
	"millrace/worker/api"
)

const (
	// maxBatchBytes and maxBatchLines keep a record batch under the limit of a topic with default settings.
	maxBatchBytes = 512 << 10
	maxBatchLines = 4096
	// lineOverhead and deadLetterOverhead are about the memory that sending one takes, beside its text.
	lineOverhead       = 160
	deadLetterOverhead = 512
	// minLineBytes is the length of "{}" and a newline.
	minLineBytes = 3
	// noPartition is a number that no partition has. Unlike -1 it fits an unsigned _partition column on replay.
	noPartition = math.MaxInt32
	// deadLetterTimeout bounds one write of dead letters.
	deadLetterTimeout = 30 * time.Second
	// loadTimeout is how long wait=true waits, beyond the connector's batch.max.ms.
	loadTimeout = 30 * time.Second
)

// delivery is one request on its way into Kafka. Its lines go to one partition, in order.
type delivery struct {
	*connectorProducer
	topic   string
	writer  *produce.Writer
	receipt Receipt
}

// memoryToSend returns the memory that send needs beside the text itself.
func memoryToSend(textBytes, longestLine, badLines int) int {
	batchBytes := max(min(textBytes, maxBatchBytes), longestLine)
	batchLines := min(textBytes/minLineBytes, maxBatchLines)
	// sarama copies a batch twice.
	return 2*batchBytes + batchLines*lineOverhead + badLines*deadLetterOverhead
}

// send writes the dead letters first, so that a failure can name the line from which to send again.
func (d *delivery) send(ctx context.Context, text []byte, bad []badLine) (err error) {
	d.writer, err = d.producer.Writer(ctx, d.topic)
	if errors.Is(err, produce.ErrNoTopic) && d.config.TopicsRegex != nil {
		return api.Errorf(api.Invalid, "topic %s does not exist; create it, or correct the name", d.topic)
	}
	if err != nil {
		return err
	}
	defer d.writer.Close()
	if err := d.quarantine(ctx, bad...); err != nil {
		return fmt.Errorf("no event was stored, because line %d could not be made a dead letter: %w", bad[0].number, err)
	}
	var numbers []int
	var values [][]byte
	size := 0
	for number, line := range lines(text) {
		if len(bad) > 0 && bad[0].number == number {
			bad = bad[1:]
			continue
		}
		size += len(line)
		if size > maxBatchBytes || len(values) == maxBatchLines {
			if err := d.write(ctx, numbers, values); err != nil {
				return err
			}
			numbers, values = numbers[:0], values[:0]
			size = len(line)
		}
		numbers = append(numbers, number)
		values = append(values, line)
	}
	err = d.write(ctx, numbers, values)
	slices.SortFunc(d.receipt.Lines, func(a, b QuarantinedLine) int { return cmp.Compare(a.Line, b.Line) })
	return err
}

// write produces lines as one record batch. If that is too large for the topic, it writes each half.
// A line that is too large by itself becomes a dead letter.
func (d *delivery) write(ctx context.Context, numbers []int, values [][]byte) error {
	if len(values) == 0 {
		return nil
	}
	err := d.writer.Write(ctx, values)
	half := len(values) / 2
	switch {
	case err == nil:
		d.receipt.Successful += len(values)
		return nil
	case !errors.Is(err, produce.ErrTooLarge):
		return fmt.Errorf("lines %d to %d may or may not be stored; any before them are, and any after them are not: %w",
			numbers[0], numbers[len(numbers)-1], err)
	case half > 0:
		if err := d.write(ctx, numbers[:half], values[:half]); err != nil {
			return err
		}
		return d.write(ctx, numbers[half:], values[half:])
	}
	cause := fmt.Errorf("its %d bytes are more than the topic takes; raise the topic's max.message.bytes", len(values[0]))
	if err := d.quarantine(ctx, badLine{number: numbers[0], text: values[0], cause: cause}); err != nil {
		return fmt.Errorf("only the lines before line %d are stored: "+
			"it is too large for the topic, and could not be made a dead letter: %w", numbers[0], err)
	}
	return nil
}

// quarantine produces lines to the dead-letter topic, and adds them to the receipt.
func (d *delivery) quarantine(ctx context.Context, bad ...badLine) error {
	if len(bad) == 0 {
		return nil
	}
	// Dead letters are told apart by their partition and offset. A line has neither, so it gets noPartition
	// and a random offset, which is small enough for JavaScript to show exactly.
	origin := record.Record{
		Partition: topic.Partition{Topic: d.topic, Number: noPartition},
		Offset:    rand.Int64N(1 << 52),
		Millis:    time.Now().UnixMilli(),
	}
	deadLetters := make([]deadletter.FailedRecord, len(bad))
	for i, line := range bad {
		origin.Offset++
		origin.Value = line.text
		cause := fmt.Errorf("line %d of a request: %w", line.number, line.cause)
		deadLetters[i] = deadletter.FailedRecord{Record: origin, Connector: d.config.Name, Task: -1, Err: cause}
	}
	ctx, cancel := kafka.WithTimeout(ctx, deadLetterTimeout)
	defer cancel()
	retention, err := d.producer.PrepareDeadLetters(ctx, d.config.DeadLetterTopic)
	if err == nil {
		err = d.producer.SendDeadLetters(ctx, d.config.DeadLetterTopic, deadLetters)
	}
	if err != nil {
		return err
	}
	for _, line := range bad {
		d.receipt.Lines = append(d.receipt.Lines, QuarantinedLine{Line: line.number, Error: line.cause.Error()})
	}
	d.receipt.Quarantined += len(bad)
	d.receipt.Warning = d.config.Redact(retention.Warning())
	return nil
}

// waitUntilLoaded returns once the connector's offset has passed the last line, which it does only after
// ClickHouse has acknowledged the rows.
func (d *delivery) waitUntilLoaded(ctx context.Context, cluster *coordinator.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, d.config.BatchWait+loadTimeout)
	defer cancel()
	for retry.Sleep(ctx, pollInterval) == nil {
		loaded := d.loadedUpTo(ctx, cluster, d.writer.Partition)
		// An offset in an earlier topic of this name says nothing about this one.
		sameTopic := loaded.TopicID == d.writer.TopicID || loaded.TopicID == ""
		if sameTopic && loaded.Offset >= d.writer.End {
			return nil
		}
	}
	return api.Errorf(api.Late, "%d events are stored in Kafka and %d quarantined, so do not send them again; "+
		"but connector %s has not loaded them yet: see its status",
		d.receipt.Successful, d.receipt.Quarantined, d.config.Name)
}
