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
	"millrace/connectors/kafka/produce"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/internal/retry"
	"millrace/internal/topic"
	"millrace/worker/api"
)

const (
	// batchBytes and batchLines keep a batch under the limit of a topic with default settings.
	batchBytes = 512 << 10
	batchLines = 4096
	// lineCost and letterCost are about the memory that sending one takes, beside its text.
	lineCost, letterCost = 160, 512
	// noPartition is one that no topic has. Unlike -1 it fits an unsigned _partition column on replay.
	noPartition = math.MaxInt32
	// letterTime bounds one write of dead letters.
	letterTime = 30 * time.Second
	// loadTime is how long wait=true waits, beyond the connector's batch.max.ms.
	loadTime = 30 * time.Second
)

// delivery is one request on its way into Kafka. Its lines go to one partition, in order.
type delivery struct {
	*outlet
	topic   string
	writer  *produce.Writer
	receipt Receipt
}

// sendingBytes is the memory that send needs beside the text: sarama copies a batch twice.
func sendingBytes(text, longest, bad int) int {
	return 2*max(min(text, batchBytes), longest) + min(text/3, batchLines)*lineCost + bad*letterCost
}

// send writes the dead letters first, so that a failure can name the line from which to send again.
func (d *delivery) send(ctx context.Context, text []byte, bad []badLine) (err error) {
	d.writer, err = d.producer.Writer(ctx, d.topic)
	if errors.Is(err, produce.ErrNoTopic) && d.config.TopicsRegex != nil {
		return api.Errorf(api.Invalid, "topic %s does not exist; create it, or correct the name", d.topic)
	} else if err != nil {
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
		if size += len(line); size > batchBytes || len(values) == batchLines {
			if err := d.write(ctx, numbers, values); err != nil {
				return err
			}
			numbers, values, size = numbers[:0], values[:0], len(line)
		}
		numbers, values = append(numbers, number), append(values, line)
	}
	err = d.write(ctx, numbers, values)
	slices.SortFunc(d.receipt.Lines, func(a, b Quarantined) int { return cmp.Compare(a.Line, b.Line) })
	return err
}

// write halves a batch until the topic takes it, and quarantines a line that it does not take alone.
func (d *delivery) write(ctx context.Context, numbers []int, values [][]byte) error {
	if len(values) == 0 {
		return nil
	}
	err := d.writer.Write(ctx, values)
	switch half := len(values) / 2; {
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
	if err := d.quarantine(ctx, badLine{numbers[0], values[0], cause}); err != nil {
		return fmt.Errorf("only the lines before line %d are stored: it is too large for the topic, and could not be made a dead letter: %w", numbers[0], err)
	}
	return nil
}

func (d *delivery) quarantine(ctx context.Context, bad ...badLine) error {
	if len(bad) == 0 {
		return nil
	}
	// Dead letters are told apart by their origin. A line has none, so it gets noPartition and an
	// offset by chance, which is small enough for JavaScript to show.
	origin := record.Record{Partition: topic.Partition{Topic: d.topic, Number: noPartition}, Offset: rand.Int64N(1 << 52), Millis: time.Now().UnixMilli()}
	letters := make([]kafka.FailedRecord, len(bad))
	for i, line := range bad {
		origin.Offset, origin.Value = origin.Offset+1, line.text
		letters[i] = kafka.FailedRecord{Record: origin, Connector: d.config.Name, Task: -1, Err: fmt.Errorf("line %d of a request: %w", line.number, line.cause)}
	}
	ctx, cancel := kafka.WithTimeout(ctx, letterTime)
	defer cancel()
	retention, err := d.producer.PrepareDeadLetters(ctx, d.config.DeadLetterTopic)
	if err == nil {
		err = d.producer.SendDeadLetters(ctx, d.config.DeadLetterTopic, letters)
	}
	if err != nil {
		return err
	}
	for _, line := range bad {
		d.receipt.Lines = append(d.receipt.Lines, Quarantined{line.number, line.cause.Error()})
	}
	d.receipt.Quarantined += len(bad)
	d.receipt.Warning = d.config.Redact(retention.Warning())
	return nil
}

// await returns once the connector's offset has passed the last line, which it does only after
// ClickHouse has acknowledged the rows.
func (d *delivery) await(ctx context.Context, cluster *coordinator.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, d.config.BatchWait+loadTime)
	defer cancel()
	for retry.Sleep(ctx, lookTime) == nil {
		at := d.position(ctx, cluster, d.writer.Partition)
		// An offset in an earlier topic of this name says nothing about this one.
		if at.Offset >= d.writer.End && (at.TopicID == d.writer.TopicID || at.TopicID == "") {
			return nil
		}
	}
	return api.Errorf(api.Late, "%d events are stored in Kafka and %d quarantined, so do not send them again; "+
		"but connector %s has not loaded them yet: see its status", d.receipt.Successful, d.receipt.Quarantined, d.config.Name)
}
