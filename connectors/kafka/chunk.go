package kafka

import (
	"context"
	"fmt"
	"iter"
	"time"

	"millrace/connectors/memory"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Chunk is what a reader delivers. It covers the offsets [From, Next.Offset) of a partition, including those of
// transaction markers and of aborted or compacted records. The chunks of one Seek leave no gaps and do not overlap.
// A chunk never spans two leader epochs, so Next.Epoch also holds for any offset in it after From.
//
// An empty chunk covers no offsets, and reports a partition's state. One comes first after a Seek, once the log is
// known to continue from that position. Others come with an error, when an error has ended, and when something
// changes behind an open transaction. An empty chunk is consumed before anything later is fetched from its partition.
type Chunk struct {
	Partition topic.Partition
	// Tag is the one given to Seek.
	Tag  uint64
	From int64
	Next topic.Position
	// End is the last stable offset, as last seen.
	End int64
	// HighWatermark is beyond End while a transaction is open.
	HighWatermark int64
	// Transaction is the one at End, if it has been open for a long time.
	Transaction *OpenTransaction
	// Records yields the committed data records in order, through one reused Record. It is never nil, and is valid only
	// during Consume.
	Records iter.Seq[*record.Record]
	// Err is set only in an empty chunk. The reader keeps trying, and reports each new cause once.
	Err error
}

// Consumer takes what a reader fetches. Its methods are called concurrently.
type Consumer interface {
	// Reserve waits until there is memory for one fetch, once decoded. It may grant less than want. It must still account
	// for minBytes, because a broker sends one whole batch however little is requested.
	Reserve(ctx context.Context, minBytes, want int64) (granted int64, err error)
	// Release returns a grant, after the chunks of its fetch have been consumed.
	Release(granted int64)
	// Consume may get the chunks of one partition out of order.
	Consume(ctx context.Context, chunks []Chunk)
}

// Bounded is a Consumer that limits the memory that a fetch may take beyond its grant. If a producer's batch does not
// fit even alone, its partition gets a chunk whose Err is a *memory.ShortError.
type Bounded interface {
	Consumer
	FetchMemory() memory.Source
}

// GapError says that the log does not continue from a partition's position.
type GapError struct {
	// Resume is the first position from which the log can be read without repeating a record.
	Resume topic.Position
	// Reason names the partition and says what happened to it.
	Reason string
}

func (e *GapError) Error() string {
	return fmt.Sprintf("%s. To accept that and go on at offset %d, skip on this partition or set offsets.gap=continue",
		e.Reason, e.Resume.Offset)
}

// UnreadableError says that a producer's batch is corrupt or too large.
type UnreadableError struct {
	Partition topic.Partition
	// From is the first offset that cannot be read, and Resume is the position after the batch.
	From   int64
	Resume topic.Position
	Cause  error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("%s: the producer's batch at offsets %d-%d cannot be read (%v). "+
		"To go on without its records, skip on this partition", e.Partition, e.From, e.Resume.Offset-1, e.Cause)
}

// OpenTransaction says that a producer's transaction keeps a partition from being read. It is a transient fault.
type OpenTransaction struct {
	Partition   topic.Partition
	FirstOffset int64
	// ProducerID is -1 if it is unknown.
	ProducerID int64
	// Seen is when the reader first found the transaction open.
	Seen time.Time
}

func (t *OpenTransaction) Error() string {
	producer := "a producer"
	if t.ProducerID >= 0 {
		producer = fmt.Sprint("producer id ", t.ProducerID)
	}
	return fmt.Sprintf("%s waits behind an open transaction of %s, which began at offset %d "+
		"and has been open for at least %s. Loading goes on when it commits or aborts. "+
		"If it outlasts the producer's transaction.timeout.ms, see kafka-transactions.sh find-hanging",
		t.Partition, producer, t.FirstOffset, time.Since(t.Seen).Truncate(time.Second))
}
