package kafka

import (
	"context"
	"iter"

	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Chunk covers the offsets [From, Next.Offset) of a partition, markers and aborted or compacted
// records included. The chunks of one Seek tile without gaps. A chunk never spans two leader
// epochs, so Next.Epoch also holds for any offset in it after From.
//
// An empty chunk comes first after a Seek, once the log is known to continue from there. Others come
// when an error has ended, and with news of an open transaction. Empty chunks and errors are
// consumed before anything later is fetched from their partition.
type Chunk struct {
	Partition topic.Partition
	// Tag is the one given to Seek.
	Tag  uint64
	From int64
	Next topic.Position
	// End is the last stable offset, as last seen.
	End int64
	// HighWatermark lies beyond End while a transaction is open.
	HighWatermark int64
	// Transaction is the one at End, if it has long been open.
	Transaction *OpenTransaction
	// Records yields the committed data records in order, through one reused Record. It is never
	// nil, and is valid only during Consume.
	Records iter.Seq[*record.Record]
	// Err comes instead of data. The reader keeps trying, and reports each new cause once.
	Err error
}

// Consumer takes what a Reader fetches. Its methods are called concurrently.
type Consumer interface {
	// Reserve waits for memory for one fetch, decoded. It may grant less than is wanted, but must
	// count the least that the fetch will bring: a broker sends one whole batch, however little is asked.
	Reserve(ctx context.Context, least, want int64) (granted int64, err error)
	// Release follows the Consume of what was fetched.
	Release(granted int64)
	// Consume may get the chunks of one partition out of order.
	Consume(ctx context.Context, chunks []Chunk)
}
