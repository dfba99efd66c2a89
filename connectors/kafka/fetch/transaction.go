package fetch

import (
	"time"

	"millrace/connectors/kafka"
)

// longTransaction is how long a transaction must block a partition before the consumer is told about it.
const longTransaction = 10 * time.Second

// openTransaction tracks the transaction at the last stable offset. It is the zero value while there is none.
type openTransaction struct {
	offset int64
	since  time.Time
	// details is set once the transaction has been open for long, and has been looked up.
	details *kafka.OpenTransaction
}

// needsLookUp reports whether the transaction has been open for long, and has not been looked up yet.
func (t openTransaction) needsLookUp() bool {
	return !t.since.IsZero() && t.details == nil && time.Since(t.since) >= longTransaction
}

// noteEnds records the ends of the log from a response.
func (c *cursor) noteEnds(lastStable, highWatermark int64) {
	before := c.openTransaction
	blocked := lastStable < highWatermark
	switch {
	case !blocked:
		c.openTransaction = openTransaction{}
	case before.since.IsZero() || before.offset != lastStable:
		c.openTransaction = openTransaction{offset: lastStable, since: time.Now()}
	}
	// No records arrive from behind an open transaction, so only a status can tell the consumer of a change there.
	if c.openTransaction != before || (blocked && highWatermark != c.highWatermark) {
		c.endsUnreported = true
	}
	c.end = lastStable
	c.highWatermark = highWatermark
}

// lookUpTransaction reads the producer id from the transaction's first batch. Unlike the admin requests that describe
// transactions, that needs no further ACL.
func (b *brokerFetcher) lookUpTransaction(c *cursor) error {
	open := &c.openTransaction
	first, err := b.peek(c, open.offset)
	if err != nil {
		return err
	}
	open.details = &kafka.OpenTransaction{
		Partition:   c.partition,
		FirstOffset: open.offset,
		ProducerID:  first.ProducerID,
		Seen:        open.since,
	}
	c.endsUnreported = true
	return nil
}
