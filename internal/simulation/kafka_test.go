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
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/record"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

const deadLetterTopic = "letters"

var (
	deadLetterPartition = topic.Partition{Topic: deadLetterTopic}
	errBroker           = errors.New("the broker is away")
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

func (s source) Offsets(
	ctx context.Context, partitions []topic.Partition, _ int64,
) (map[topic.Partition]int64, error) {
	return call(ctx, s.runner, "offsets", func() (map[topic.Partition]int64, error) {
		starts := map[topic.Partition]int64{}
		for _, p := range partitions {
			starts[p] = s.world.historyOf(p).start
		}
		return starts, s.maybeFail()
	})
}

// Topics is never called, since these topics have no ids.
func (source) Topics(context.Context, []string) ([]kafka.Topic, error) {
	return nil, errors.ErrUnsupported
}

func (s source) maybeFail() error {
	if s.world.fault("broker error", 10) {
		return errBroker
	}
	return nil
}

func (s source) PrepareDeadLetters(ctx context.Context, _ string) (deadletter.Retention, error) {
	return deadletter.Retention{}, do(ctx, s.runner, "prepare dead letters", s.maybeFail)
}

func (s source) Throttled() error {
	if s.world.throttle > 0 {
		return errors.New("throttled")
	}
	return nil
}

func (s source) SendDeadLetters(ctx context.Context, _ string, records []deadletter.FailedRecord) error {
	w := s.world
	name := fmt.Sprint("dead letters from ", records[0].Record.Partition, records[0].Record.Offset)
	return do(ctx, s.runner, name, func() (err error) {
		if slices.ContainsFunc(records, func(l deadletter.FailedRecord) bool { return l.Record.Partition == w.unattended }) {
			return fault.Setupf("the dead letter is too large")
		}
		if w.fault("dead letters fail", 3) {
			records = records[:w.rand.IntN(len(records)+1)]
			err = errBroker
		}
		for _, l := range records {
			m := w.messages[messageKey{l.Record.Partition, l.Record.Offset, string(l.Record.Value)}]
			w.checkDeadLetter(m, l)
			w.append(deadLetterPartition, &record.Record{Value: l.Record.Value, Headers: l.Headers()}, nil)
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
		rec.Partition = p
		rec.Offset = int64(len(w.logs[p]))
		rec.Millis = time.Now().UnixMilli()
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

// reader makes one fetch at a time, but has them decoded concurrently, so that chunks overtake each other.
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
	// reportedStatus is set once the empty chunk that follows a Seek or an error has been delivered.
	reportedStatus bool
	// atGap is set once it has reported a gap.
	atGap bool
}

func (s source) NewReader(c kafka.Consumer) scan.Reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{
		runner: s.runner, consumer: c, stop: stop, wake: make(chan struct{}, 1), cursors: map[topic.Partition]*cursor{},
	}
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
		statuses, err := call(ctx, r.runner, "poll", r.poll)
		if err != nil {
			return
		}
		if statuses == nil {
			continue
		}
		if len(statuses) > 0 {
			r.consumer.Consume(ctx, statuses)
		}
		granted, err := r.consumer.Reserve(ctx, 0, 128<<10)
		if err != nil {
			return
		}
		chunks, _ := call(ctx, r.runner, "fetch", r.fetch)
		r.running.Go(func() {
			if len(chunks) > 0 && do(ctx, r.runner, "decode", nothing) == nil {
				r.consumer.Consume(ctx, chunks)
				if r.world.lowMemory {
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

// poll returns the chunks without records that are due. If there are none, it returns an empty list if there are
// records to fetch, and nil otherwise.
func (r *reader) poll() (statuses []kafka.Chunk, _ error) {
	r.each(func(p topic.Partition, c *cursor, log []entry) {
		if err := r.world.gapAt(p, c.at); err != nil {
			status := c.chunk(p, log, 0)
			status.Err = err
			c.atGap = true
			statuses = append(statuses, status)
		} else if !c.reportedStatus {
			r.world.checkPosition(p, c.at)
			c.reportedStatus = true
			statuses = append(statuses, c.chunk(p, log, 0))
		} else if statuses == nil && c.at.Offset < int64(len(log)) {
			statuses = []kafka.Chunk{}
		}
	})
	return statuses, nil
}

func (r *reader) fetch() (chunks []kafka.Chunk, _ error) {
	w := r.world
	more := false
	r.each(func(p topic.Partition, c *cursor, log []entry) {
		switch {
		case w.gapAt(p, c.at) != nil:
			more = true
		case !c.reportedStatus || c.at.Offset == int64(len(log)):
		case w.fault("broker error", 20):
			chunk := c.chunk(p, log, 0)
			chunk.Err = errBroker
			c.reportedStatus = false
			chunks = append(chunks, chunk)
		default:
			for range 2 {
				if c.at.Offset < int64(len(log)) {
					chunks = append(chunks, c.chunk(p, log, 1+w.rand.IntN(8)))
				}
			}
		}
		more = more || !c.reportedStatus || c.at.Offset < int64(len(log))
	})
	if more {
		notify(r.wake)
	}
	return chunks, nil
}

// chunk advances the cursor by up to limit offsets of one epoch, and returns their records.
func (c *cursor) chunk(p topic.Partition, log []entry, limit int) kafka.Chunk {
	from := c.at.Offset
	var records []*record.Record
	for _, e := range log[min(int(from), len(log)):min(int(from)+limit, len(log))] {
		if e.epoch != log[from].epoch {
			break
		}
		c.at.Offset++
		c.at.Epoch = e.epoch
		if e.record != nil {
			records = append(records, e.record)
		}
	}
	return kafka.Chunk{
		Partition: p, Tag: c.tag, From: from, Next: c.at, End: int64(len(log)), Records: slices.Values(records),
	}
}

func (w *world) checkDeadLetter(m *message, l deadletter.FailedRecord) {
	w.reach("dead letter")
	if m.defect == valid || fault.KindOf(l.Err) != fault.BadRecord || string(l.Record.Value) != m.text {
		w.violate("wrong dead letter", "%s became a dead letter with %q: %v", m, l.Record.Value, l.Err)
	}
	// A frozen worker may still send the dead letter of a deleted record that the operator has given up.
	if !m.gone || m.offset >= w.checked[m.partition] {
		m.deadLettered = true
	}
}

func (w *world) checkPosition(p topic.Partition, at topic.Position) {
	if at.Epoch >= 0 && at.Offset > w.historyOf(p).start && w.logs[p][at.Offset-1].epoch != at.Epoch {
		w.violate("wrong epoch", "%s is read from offset %d with epoch %d", p, at.Offset, at.Epoch)
	}
}
