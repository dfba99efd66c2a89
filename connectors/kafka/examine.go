package kafka

import (
	"cmp"
	"errors"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

// examine finds out why a cursor cannot go on, and tells the consumer.
func (l *lane) examine(c *cursor) {
	if c.dropped.Load() {
		return
	}
	r := l.reader
	truncated, err := l.diagnose(c)
	if is[*GapError](err) || is[*UnreadableError](err) {
		// What we saw counts only if it was the same topic under the same leader all along.
		examined := c.leader
		fresh, changed := r.client.layoutAt(r.ctx, l.address, []string{c.topic()})
		if changed == nil {
			changed = c.follow(fresh)
		}
		if changed != nil || c.leader != examined {
			truncated, err = false, changed
		}
	}
	r.consume(c.fail(nil, err))
	// A truncated log will grow past our offset, and must not be taken for mended then.
	if !truncated {
		r.rest(c)
	}
}

// diagnose returns no error if it finds nothing wrong, as when a new leader has yet to learn how
// far its log is committed.
func (l *lane) diagnose(c *cursor) (truncated bool, err error) {
	start, err := l.offset(c, Earliest)
	if err != nil {
		return false, err
	}
	end, err := l.offset(c, Latest)
	if err != nil {
		return false, err
	}
	c.end = end
	c.highWatermark = end
	at := c.position
	if at.Offset < start {
		return false, gapf(c.positionAt(start),
			"%s: offsets %d-%d were deleted, by retention or by hand, before they were loaded", c.partition, at.Offset, start-1)
	}
	if c.unproven {
		cut, err := l.wasCut(c, start)
		if err != nil {
			return false, err
		}
		if cut {
			return l.truncation(c, start)
		}
		if at.Offset <= end {
			c.position = c.positionAt(at.Offset)
		}
	}
	next, err := l.peek(c, at.Offset)
	switch {
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		return l.truncation(c, start)
	case err != nil:
		return false, err
	case c.blockage.needsLookUp() && at.Offset >= c.blockage.offset:
		return false, l.lookUpTransaction(c)
	case next.unreadable == nil:
		return false, nil
	}
	// The header of a corrupt batch may be corrupt as well.
	resume := c.positionAt(max(at.Offset+1, min(next.last+1, end)))
	return false, fault.Setupf("%w", &UnreadableError{Resume: resume, partition: c.partition, from: at.Offset, cause: next.unreadable})
}

// wasCut reports whether the record before the cursor is gone from the log, or is another by now.
func (l *lane) wasCut(c *cursor, start int64) (bool, error) {
	at := c.position
	if at.Offset == start {
		// The batch before ours has expired, and with it all that could be compared.
		return false, nil
	}
	before, err := l.peek(c, at.Offset-1)
	switch {
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		return true, nil
	case err != nil:
		return false, err
	case before.found && c.contradicts(before.first, before.epoch):
		return true, nil
	case before.found && c.confirms(before.epoch):
		return false, nil
	}
	// Compaction took the batch before ours.
	end, err := l.reader.client.epochEnd(l.reader.ctx, c.leader, c.partition, at.LatestEpoch())
	return err == nil && end < at.Offset, err
}

// truncation finds where the log parts from the one that we read: at the first batch of a later
// epoch than ours, or at its end.
func (l *lane) truncation(c *cursor, start int64) (bool, error) {
	at := c.position
	if now, err := l.offset(c, Earliest); err != nil || now != start {
		// Retention moved under us, which also puts offsets out of range.
		return false, err
	}
	end, err := l.offset(c, Latest)
	if err != nil {
		return false, err
	}
	low, high := start, min(at.Offset, end)
	for at.Epoch != topic.NoEpoch && low < high {
		middle := low + (high-low)/2
		batch, err := l.peek(c, middle)
		if err != nil {
			return false, err
		}
		if batch.found && batch.epoch <= at.LatestEpoch() {
			low = max(middle, batch.last) + 1
		} else {
			high = middle
		}
	}
	c.end = end
	resume := c.positionAt(high)
	if high == at.Offset {
		return true, gapf(resume, "%s: the log was truncated, and what it holds before offset %d is not what was loaded", c.partition, at.Offset)
	}
	return true, gapf(resume, "%s: the log no longer holds offsets %d-%d as they were read. It was truncated, "+
		"as by an unclean leader election, or the connector's offset was set past its end", c.partition, high, at.Offset-1)
}

// offset counts the records of open transactions too, as peek does: a truncation can take a
// transaction's marker, and so open it again below what was loaded.
func (l *lane) offset(c *cursor, at int64) (int64, error) {
	found := map[topic.Partition]topic.Position{}
	err := l.reader.client.offsetsAt(l.reader.ctx, l.address, []topic.Partition{c.partition}, offsetQuery{at, sarama.ReadUncommitted}, found)
	return found[c.partition].Offset, err
}

// batchHeader describes the first batch of a response.
type batchHeader struct {
	found       bool
	first, last int64
	epoch       int32
	// producer is -1 unless the batch is part of a transaction.
	producer int64
	// unreadable says why the batch's records cannot be decoded.
	unreadable error
}

// errHeldBack says that a quota kept the records out of a response.
var errHeldBack = errors.New("the fetch was throttled")

// peek fetches the one batch that holds offset, or else the next.
func (l *lane) peek(c *cursor, offset int64) (batchHeader, error) {
	for {
		if header, err := l.peekOnce(c, offset); !errors.Is(err, errHeldBack) {
			return header, err
		}
	}
}

func (l *lane) peekOnce(c *cursor, offset int64) (header batchHeader, err error) {
	request := newFetchRequest(1, 0)
	request.Isolation = sarama.ReadUncommitted
	request.AddBlock(c.topic(), c.partition.Number, offset, 1, c.leader.epoch)
	var response *sarama.FetchResponse
	var h *haul
	meter := l.reader.newMeter(0)
	defer meter.Close()
	err = l.reader.client.use(l.reader.ctx, route{l.address, fetches}, func(conn *conn) (err error) {
		response, h, err = conn.fetch(request, meter)
		return err
	})
	if err != nil {
		return header, err
	}
	defer h.release()
	block := response.GetBlock(c.topic(), c.partition.Number)
	if response.ThrottleTime > 0 && len(h.sets) == 0 && (block == nil || block.Err == sarama.ErrNoError && offset < block.HighWaterMarkOffset) {
		return header, errHeldBack
	}
	block = cmp.Or(block, &sarama.FetchResponseBlock{Err: sarama.ErrReplicaNotAvailable})
	b, found := headerOf(h.sets[c.partition])
	header = batchHeader{found: found, first: b.first, last: b.last, epoch: b.epoch, producer: -1}
	if first, err := h.first(c.partition); err != nil {
		header.unreadable = err
	} else if first.transactional {
		header.producer = first.producer
	}
	return header, refusal(block.Err, c.partition, "Read on the topic")
}
