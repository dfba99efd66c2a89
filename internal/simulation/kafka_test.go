package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

const letterTopic = "letters"

var (
	letterPartition = topic.Partition{Topic: letterTopic}
	errBroker       = errors.New("the broker is away")
)

// entry is one offset of a partition.
type entry struct {
	// record is nil for a marker, and once it is compacted.
	record  *record.Record
	message *message
	epoch   int32
}

// source is one task's Kafka client.
type source struct{ *runner }

func (s source) Offsets(ctx context.Context, partitions []topic.Partition, _ int64) (map[topic.Partition]int64, error) {
	return call(ctx, s.runner, "offsets", func() (map[topic.Partition]int64, error) {
		starts := map[topic.Partition]int64{}
		for _, p := range partitions {
			starts[p] = s.world.historyOf(p).start
		}
		return starts, s.answer()
	})
}

// Topics is never asked, since these topics have no ids.
func (source) Topics(context.Context, []string) ([]kafka.Topic, error) {
	return nil, errors.ErrUnsupported
}

func (s source) answer() error {
	if s.world.fault("broker error", 10) {
		return errBroker
	}
	return nil
}

func (s source) PrepareDeadLetters(ctx context.Context, _ string) (kafka.Retention, error) {
	return kafka.Retention{}, do(ctx, s.runner, "prepare letters", s.answer)
}

func (s source) Throttled() error {
	if s.world.throttle > 0 {
		return errors.New("throttled")
	}
	return nil
}

func (s source) SendDeadLetters(ctx context.Context, _ string, letters []kafka.FailedRecord) error {
	w := s.world
	return do(ctx, s.runner, fmt.Sprint("letters from ", letters[0].Record.Partition, letters[0].Record.Offset), func() (err error) {
		if slices.ContainsFunc(letters, func(l kafka.FailedRecord) bool { return l.Record.Partition == w.neglected }) {
			return fault.Setupf("the letter is too large")
		}
		if w.fault("dead letters fail", 3) {
			letters, err = letters[:w.rand.IntN(len(letters)+1)], errBroker
		}
		for _, l := range letters {
			m := w.messages[messageKey{l.Record.Partition, l.Record.Offset, string(l.Record.Value)}]
			w.checkLetter(m, l)
			w.append(letterPartition, &record.Record{Value: l.Record.Value, Headers: l.Headers()}, nil)
		}
		return err
	})
}

func (w *world) append(p topic.Partition, rec *record.Record, m *message) {
	h := w.historyOf(p)
	if w.oneIn(8) {
		h.epoch++
	}
	e := entry{record: rec, message: m, epoch: h.epoch}
	if rec != nil {
		rec.Partition, rec.Offset, rec.Millis = p, int64(len(w.logs[p])), time.Now().UnixMilli()
	}
	w.logs[p] = append(w.logs[p], e)
	w.wakeReaders()
}

func (w *world) wakeReaders() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for r := range w.readers {
		notify(r.wake)
	}
}

// reader fetches one after another, but decodes side by side, so chunks overtake each other.
type reader struct {
	*runner
	consumer kafka.Consumer
	stop     context.CancelFunc
	running  sync.WaitGroup
	wake     chan struct{}

	mu      sync.Mutex
	cursors map[topic.Partition]*cursor
}

type cursor struct {
	at  topic.Position
	tag uint64
	// greeted is set once the empty chunk that follows a Seek or an error is out.
	greeted bool
	// atGap is set once it has reported a gap.
	atGap bool
}

func (s source) NewReader(c kafka.Consumer) scan.Reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{runner: s.runner, consumer: c, stop: stop, wake: make(chan struct{}, 1), cursors: map[topic.Partition]*cursor{}}
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	s.world.readers[r] = true
	r.running.Go(func() { r.loop(ctx) })
	return r
}

func (r *reader) Seek(p topic.Partition, at topic.Position, tag uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cursors[p] = &cursor{at: at, tag: tag}
	notify(r.wake)
}

func (r *reader) Stop(p topic.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.cursors, p)
}

func (r *reader) Close() {
	r.stop()
	r.running.Wait()
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	delete(r.world.readers, r)
}

func (r *reader) loop(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		if notices, err := call(ctx, r.runner, "poll", r.poll); err != nil {
			return
		} else if notices == nil {
			continue
		} else if len(notices) > 0 {
			r.consumer.Consume(ctx, notices)
		}
		granted, err := r.consumer.Reserve(ctx, 0, 128<<10)
		if err != nil {
			return
		}
		chunks, _ := call(ctx, r.runner, "fetch", r.fetch)
		r.running.Go(func() {
			if len(chunks) > 0 && do(ctx, r.runner, "decode", nothing) == nil {
				r.consumer.Consume(ctx, chunks)
				if r.world.tight {
					_ = do(ctx, r.runner, "release", nothing)
				}
			}
			r.consumer.Release(granted)
		})
	}
}

func (r *reader) each(visit func(topic.Partition, *cursor, []entry)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.wake:
	default:
	}
	for _, p := range slices.SortedFunc(maps.Keys(r.cursors), topic.Partition.Compare) {
		if c := r.cursors[p]; !c.atGap {
			visit(p, c, r.world.logs[p])
		}
	}
}

// poll returns the chunks without data that are due, or nil if there is nothing to fetch either.
func (r *reader) poll() (notices []kafka.Chunk, _ error) {
	r.each(func(p topic.Partition, c *cursor, log []entry) {
		if err := r.world.gapAt(p, c.at); err != nil {
			notice := c.chunk(p, log, 0)
			notice.Err, c.atGap = err, true
			notices = append(notices, notice)
		} else if !c.greeted {
			r.world.checkPosition(p, c.at)
			c.greeted, notices = true, append(notices, c.chunk(p, log, 0))
		} else if notices == nil && c.at.Offset < int64(len(log)) {
			notices = []kafka.Chunk{}
		}
	})
	return notices, nil
}

func (r *reader) fetch() (chunks []kafka.Chunk, _ error) {
	w, more := r.world, false
	r.each(func(p topic.Partition, c *cursor, log []entry) {
		switch {
		case w.gapAt(p, c.at) != nil:
			more = true
		case !c.greeted || c.at.Offset == int64(len(log)):
		case w.fault("broker error", 20):
			chunk := c.chunk(p, log, 0)
			chunk.Err, c.greeted = errBroker, false
			chunks = append(chunks, chunk)
		default:
			for range 2 {
				if c.at.Offset < int64(len(log)) {
					chunks = append(chunks, c.chunk(p, log, 1+w.rand.IntN(8)))
				}
			}
		}
		more = more || !c.greeted || c.at.Offset < int64(len(log))
	})
	if more {
		notify(r.wake)
	}
	return chunks, nil
}

// chunk takes up to so many offsets of one epoch.
func (c *cursor) chunk(p topic.Partition, log []entry, most int) kafka.Chunk {
	from := c.at.Offset
	var records []*record.Record
	for _, e := range log[min(int(from), len(log)):min(int(from)+most, len(log))] {
		if e.epoch != log[from].epoch {
			break
		}
		if c.at.Offset, c.at.Epoch = c.at.Offset+1, e.epoch; e.record != nil {
			records = append(records, e.record)
		}
	}
	return kafka.Chunk{Partition: p, Tag: c.tag, From: from, Next: c.at, End: int64(len(log)), Records: slices.Values(records)}
}

func (w *world) checkLetter(m *message, l kafka.FailedRecord) {
	w.reach("dead letter")
	if m.flaw == sound || fault.KindOf(l.Err) != fault.BadRecord || string(l.Record.Value) != m.text {
		w.violate("wrong letter", "%s became a dead letter with %q: %v", m, l.Record.Value, l.Err)
	}
	// A frozen worker may still send the letter of a deleted record that the operator has given up.
	if !m.compacted || m.offset >= w.checked[m.partition] {
		m.lettered = true
	}
}

func (w *world) checkPosition(p topic.Partition, at topic.Position) {
	if at.Epoch >= 0 && at.Offset > w.historyOf(p).start && w.logs[p][at.Offset-1].epoch != at.Epoch {
		w.violate("wrong epoch", "%s is read from offset %d with epoch %d", p, at.Offset, at.Epoch)
	}
}
