package kafka

import (
	"fmt"
	"time"

	"millrace/internal/topic"
)

// longTransaction is how long a transaction holds a partition back before the consumer is told which it is.
const longTransaction = 10 * time.Second

// OpenTransaction says that a producer's transaction keeps a partition from being read. It is a passing fault.
type OpenTransaction struct {
	Partition   topic.Partition
	FirstOffset int64
	// ProducerID is -1 if the broker did not tell.
	ProducerID int64
	// Seen is when the reader first found it open.
	Seen time.Time
}

func (t *OpenTransaction) Error() string {
	producer := "a producer"
	if t.ProducerID >= 0 {
		producer = fmt.Sprint("producer id ", t.ProducerID)
	}
	return fmt.Sprintf("%s waits behind an open transaction of %s, which began at offset %d and has been open for at least %s. "+
		"Loading goes on when it commits or aborts. If it outlasts the producer's transaction.timeout.ms, see kafka-transactions.sh find-hanging",
		t.Partition, producer, t.FirstOffset, time.Since(t.Seen).Truncate(time.Second))
}

// blockage follows the transaction at the last stable offset, while there is one.
type blockage struct {
	offset int64
	since  time.Time
	// transaction is set once it has lasted long, and has been looked up.
	transaction *OpenTransaction
}

// noteEnds takes in the ends of the log, as a fetch gave them.
func (c *cursor) noteEnds(lastStable, highWatermark int64) {
	before := c.blockage
	switch {
	case lastStable >= highWatermark:
		c.blockage = blockage{}
	case before.since.IsZero() || before.offset != lastStable:
		c.blockage = blockage{offset: lastStable, since: time.Now()}
	}
	// No chunk of records tells the consumer what happens behind a transaction.
	if c.blockage != before || highWatermark != c.highWatermark && lastStable < highWatermark {
		c.endsUntold = true
	}
	c.end = lastStable
	c.highWatermark = highWatermark
}

// needsLookUp reports whether the transaction has lasted long, and is yet to be named.
func (b blockage) needsLookUp() bool {
	return !b.since.IsZero() && b.transaction == nil && time.Since(b.since) >= longTransaction
}

// lookUpTransaction reads the producer's id from the transaction's first batch, which takes no further ACL.
func (l *lane) lookUpTransaction(c *cursor) error {
	first, err := l.peek(c, c.blockage.offset)
	if err != nil {
		return err
	}
	c.blockage.transaction = &OpenTransaction{Partition: c.partition, FirstOffset: c.blockage.offset, ProducerID: first.producer, Seen: c.blockage.since}
	c.endsUntold = true
	return nil
}
