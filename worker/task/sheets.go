package task

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
	"millrace/worker/budget"
)

const (
	// sheetBytes is when a sheet that is half full takes no further fetch. One fetch of a backlog
	// passes it, so that sheets are alike in size and need not grow.
	sheetBytes = 256 << 10
	// An unused sheet is kept for spareTime, or for idleSpareTime by a task that has no rows at all.
	spareTime, idleSpareTime = 5 * time.Second, 100 * time.Millisecond
)

// sheet is a set of column buffers that the pieces of many partitions share. It is written until it
// is sealed, then only read, and reused when no piece is left in it.
type sheet struct {
	*mapping.RowWriter
	// fetched is when the records that are being decoded were fetched.
	fetched time.Time
	// letters is the memory of its pieces' dead letters.
	letters int
	// broken is set after a panic while it was written. None of its rows may be sent then.
	broken atomic.Bool

	writing, sealed bool
	pieces          int
	charged         int64
	spareSince      time.Time
}

func newSheet(mapper *mapping.Mapper, sink Sink) *sheet {
	s := &sheet{}
	s.RowWriter = mapper.NewRowWriter(catalog{sink, s})
	return s
}

// letterMemory is what a dead letter takes for a record of so many bytes. A large one is copied
// three more times on its way to Kafka; small ones go in groups that are small too.
func letterMemory(size int) int {
	const overhead, large = 768, 256 << 10
	if size > large {
		return 4 * size
	}
	return size + overhead
}

func (s *sheet) holdLetter(size int) error {
	if err := s.Hold(letterMemory(size)); err != nil {
		return err
	}
	s.letters += letterMemory(size)
	return nil
}

// catalog counts a table as missing only if it still was after the record that asks for it had
// been fetched.
type catalog struct {
	Sink
	sheet *sheet
}

func (c catalog) Table(ctx context.Context, name dbname.Table) (*column.Table, error) {
	table, err := c.Sink.Table(ctx, name)
	if errors.Is(err, column.ErrNoTable) {
		var look clickhouse.TableState
		look, err = c.Inspect(ctx, name, c.sheet.fetched)
		table = look.Table
	}
	if err != nil && !errors.Is(err, column.ErrNoTable) {
		return nil, noSkip{err}
	}
	return table, err
}

// sheets hands out a task's sheets, and books their memory.
type sheets struct {
	mapper  *mapping.Mapper
	sink    Sink
	account *budget.Account
	large   largeTurn
	// expansion is how many bytes of rows a byte of the latest records gave.
	expansion atomic.Int64

	mu sync.Mutex
	// open sheets hold pieces and take more. Spare ones are empty, the longest unused first.
	open, spare []*sheet
	written     event
}

// take returns a sheet to write until put.
func (ss *sheets) take() *sheet {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var s *sheet
	if i := slices.IndexFunc(ss.open, func(s *sheet) bool { return !s.writing }); i >= 0 {
		s = ss.open[i]
	} else {
		if n := len(ss.spare); n > 0 {
			s = ss.spare[n-1]
			ss.spare = slices.Delete(ss.spare, n-1, n)
			ss.account.Spare(-s.charged)
		} else {
			s = newSheet(ss.mapper, ss.sink)
		}
		s.sealed, ss.open = false, append(ss.open, s)
	}
	s.writing = true
	return s
}

// put ends the writing of so many pieces, each of which must be released.
func (ss *sheets) put(s *sheet, pieces int, seal bool) {
	size, capacity := 0, s.charged
	if !s.broken.Load() {
		size, capacity = s.Size(), int64(s.Cap()+s.EncodingSize()+s.letters)
		if capacity < ss.account.Limit()/4 {
			s.NoteSize()
		}
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.account.Add(capacity - s.charged)
	s.Unlimit()
	s.charged, s.writing = capacity, false
	s.pieces += pieces
	if seal || size >= max(sheetBytes, int(capacity/2)) {
		ss.close(s)
	}
	ss.written.fire()
	ss.recycle(s)
}

func (ss *sheets) close(s *sheet) {
	if !s.sealed {
		s.sealed, ss.open = true, slices.DeleteFunc(ss.open, func(o *sheet) bool { return o == s })
	}
}

// seal makes the sheets of a cargo safe to read.
func (ss *sheets) seal(c cargo) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, piece := range c {
		ss.close(piece.sheet)
	}
	for _, piece := range c {
		for piece.sheet.writing {
			written := ss.written.next()
			ss.mu.Unlock()
			<-written
			ss.mu.Lock()
		}
	}
}

// outdate has every sheet ask for its tables again before it takes another fetch.
func (ss *sheets) outdate() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for len(ss.open) > 0 {
		ss.close(ss.open[0])
	}
}

func (ss *sheets) release(s *sheet) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.pieces--
	ss.recycle(s)
}

func (ss *sheets) recycle(s *sheet) {
	if s.pieces > 0 || s.writing {
		return
	}
	ss.close(s)
	if s.broken.Load() || s.charged > max(ss.account.Limit()/2, sheetBytes) {
		ss.account.Add(-s.charged)
		return
	}
	s.Reset()
	// Its dead letters are gone, and there is nothing to encode.
	capacity := int64(s.Cap())
	ss.account.Add(capacity - s.charged)
	s.charged, s.letters = capacity, 0
	s.spareSince, ss.spare = time.Now(), append(ss.spare, s)
	ss.account.Spare(s.charged)
}

// trim frees the spare sheets that have long been unused, and those whose memory is needed.
func (ss *sheets) trim(alarm *alarm, idle bool) {
	kept := spareTime
	if idle {
		kept = idleSpareTime
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for len(ss.spare) > 0 && (ss.account.Crowded() || alarm.reached(ss.spare[0].spareSince.Add(kept))) {
		ss.account.Spare(-ss.spare[0].charged)
		ss.account.Add(-ss.spare[0].charged)
		ss.spare = slices.Delete(ss.spare, 0, 1)
	}
}
