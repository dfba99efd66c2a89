package task

import (
	"slices"
	"sync"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/internal/dbname"
)

const (
	// recentTime is longer than a table's state is cached.
	recentTime = 2 * time.Second
	// smallBlock is the number of rows below which two blocks may well have equal rows for one partition of a table.
	smallBlock = 1000
)

// recentBlocks remembers the blocks that have just landed. It is safe for concurrent use.
//
// A search takes a part for a block's if it has the same rows, and is newer than the block's deduplication state. So
// that state must be read after any block that may have had the same rows, as when a producer sends its records twice.
type recentBlocks struct {
	mu     sync.Mutex
	blocks []recentBlock
}

type recentBlock struct {
	table       dbname.Table
	rows        int
	partitioned bool
	landed      time.Time
}

func (r *recentBlocks) add(state clickhouse.TableState, rows int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocks = slices.DeleteFunc(r.blocks, func(b recentBlock) bool { return time.Since(b.landed) > recentTime })
	b := recentBlock{table: state.Table.Name, rows: rows, partitioned: state.SplitsRows, landed: time.Now()}
	r.blocks = append(r.blocks, b)
}

// lastLike returns when a block last landed that may have had the same rows as one of this size, or else zero.
func (r *recentBlocks) lastLike(table dbname.Table, rows int) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range slices.Backward(r.blocks) {
		if b.table == table && (b.rows == rows || (b.partitioned && rows < smallBlock)) {
			return b.landed
		}
	}
	return time.Time{}
}
