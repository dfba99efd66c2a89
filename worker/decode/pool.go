package decode

import (
	"slices"
	"sync"
	"time"

	"millrace/connectors/mapping"
	"millrace/worker/budget"
)

const (
	// bufferBytes is the size from which a buffer that is at least half full takes no further fetch. One fetch
	// of a backlog exceeds it, so that buffers are alike in size and need not grow when they are reused.
	bufferBytes = 256 << 10
	// spareTime is how long an unused buffer is kept, and idleSpareTime the same for a task that holds no rows.
	spareTime     = 5 * time.Second
	idleSpareTime = 100 * time.Millisecond
)

// Pool hands out a task's buffers, reuses them, and counts their memory in the budget. It is safe for
// concurrent use.
type Pool struct {
	mapper  *mapping.Mapper
	catalog Catalog
	account *budget.Account

	mu sync.Mutex
	// open buffers hold segments and can take more.
	open []*Buffer
	// spare buffers are empty. The one that has been unused the longest comes first.
	spare []*Buffer
	// writeEnded is broadcast by Put.
	writeEnded sync.Cond
}

// NewPool returns an empty pool.
func NewPool(mapper *mapping.Mapper, catalog Catalog, account *budget.Account) *Pool {
	p := &Pool{mapper: mapper, catalog: catalog, account: account}
	p.writeEnded.L = &p.mu
	return p
}

// Take returns a buffer that only the caller writes, until it calls Put.
func (p *Pool) Take() *Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.open {
		if !b.writing {
			b.writing = true
			return b
		}
	}
	b := p.emptyBuffer()
	b.closed = false
	b.writing = true
	p.open = append(p.open, b)
	return b
}

// emptyBuffer returns the spare buffer that was used last, or else a new one.
func (p *Pool) emptyBuffer() *Buffer {
	n := len(p.spare)
	if n == 0 {
		return newBuffer(p.mapper, p.catalog)
	}
	b := p.spare[n-1]
	p.spare = slices.Delete(p.spare, n-1, n)
	p.account.Spare(-b.charged)
	return b
}

// Put ends the writing of a buffer, which may also be a decoder's own, and counts its memory. segments is how
// many were written; each must be released. If mustClose is set, the buffer takes no further fetch.
func (p *Pool) Put(b *Buffer, segments int, mustClose bool) {
	size := 0
	capacity := b.charged
	if !b.Broken() {
		size = b.writer.Size()
		capacity = int64(b.writer.Cap() + b.writer.EncodingSize() + b.deadLetterBytes)
		if capacity < p.account.Limit()/4 {
			b.writer.NoteSize()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.charge(b, capacity)
	b.writer.Unlimit()
	b.writing = false
	b.segments += segments
	if mustClose || size >= max(bufferBytes, int(capacity/2)) {
		p.close(b)
	}
	p.writeEnded.Broadcast()
	p.recycleIfUnused(b)
}

// charge changes the memory that is counted for a buffer.
func (p *Pool) charge(b *Buffer, bytes int64) {
	p.account.Add(bytes - b.charged)
	b.charged = bytes
}

func (p *Pool) close(b *Buffer) {
	if !b.closed {
		b.closed = true
		p.open = slices.DeleteFunc(p.open, func(other *Buffer) bool { return other == b })
	}
}

// CloseForReading closes the buffers of the given segments, and waits until nobody writes them.
func (p *Pool) CloseForReading(segments Segments) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range segments {
		p.close(s.Buffer)
	}
	for _, s := range segments {
		for s.Buffer.writing {
			p.writeEnded.Wait()
		}
	}
}

// CloseAll is for when a table may have changed. A buffer keeps the table definitions that it started with, so
// later fetches must go into empty ones.
func (p *Pool) CloseAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.open) > 0 {
		p.close(p.open[0])
	}
}

// Release gives up segments. Their rows must not be read afterwards.
func (p *Pool) Release(segments ...*Segment) {
	for _, s := range segments {
		p.mu.Lock()
		s.Buffer.segments--
		p.recycleIfUnused(s.Buffer)
		p.mu.Unlock()
	}
}

// recycleIfUnused makes a buffer spare, or frees it if it is broken or too large to keep.
func (p *Pool) recycleIfUnused(b *Buffer) {
	if b.segments > 0 || b.writing {
		return
	}
	p.close(b)
	if b.Broken() || b.charged > max(p.account.Limit()/2, bufferBytes) {
		p.account.Add(-b.charged)
		return
	}
	b.writer.Reset()
	// Its dead letters are gone and there is nothing to encode, so only the columns count.
	b.deadLetterBytes = 0
	p.charge(b, int64(b.writer.Cap()))
	b.spareSince = time.Now()
	p.spare = append(p.spare, b)
	p.account.Spare(b.charged)
}

// Trim frees the spare buffers that have long been unused, or whose memory is needed. idle says that the task
// holds no rows. It returns when to call it again, or zero if no spare buffer is left.
func (p *Pool) Trim(now time.Time, idle bool) time.Time {
	keepFor := spareTime
	if idle {
		keepFor = idleSpareTime
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.spare) > 0 {
		oldest := p.spare[0]
		expires := oldest.spareSince.Add(keepFor)
		if !p.account.ShouldFreeSpare() && expires.After(now) {
			return expires
		}
		p.account.Spare(-oldest.charged)
		p.account.Add(-oldest.charged)
		p.spare = slices.Delete(p.spare, 0, 1)
	}
	return time.Time{}
}
