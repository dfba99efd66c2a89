package scan_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// deadLetterLog is a source that hands out its dead letters in chunks of ten, and counts those that are read.
type deadLetterLog struct {
	scriptedSource
	deadLetters []deadletter.FailedRecord
	read        int
	// gap, if set, answers the next read.
	gap *kafka.GapError
}

func (l *deadLetterLog) NewReader(c kafka.Consumer) scan.Reader {
	l.consumer = c
	return l
}

func (l *deadLetterLog) Seek(_ topic.Partition, at topic.Position, _ uint64) {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.running.Go(func() {
		if l.gap != nil {
			l.consumer.Consume(ctx, []kafka.Chunk{failure(at.Offset, fault.Setupf("%w", l.gap))})
			return
		}
		for from := at.Offset; from < l.end() && ctx.Err() == nil; from += 10 {
			c := chunk(from, min(from+10, l.end()))
			c.Records = func(yield func(*record.Record) bool) {
				for offset := from; offset < c.Next.Offset; offset++ {
					l.read++
					if !yield(&record.Record{Offset: offset, Headers: l.deadLetters[offset].Headers()}) {
						return
					}
				}
			}
			l.consumer.Consume(ctx, []kafka.Chunk{c})
		}
	})
}

func (l *deadLetterLog) end() int64 { return int64(len(l.deadLetters)) }

func (l *deadLetterLog) add(offsets ...int64) {
	for _, offset := range offsets {
		l.deadLetters = append(l.deadLetters, deadletter.FailedRecord{Connector: "c", Record: record.Record{Offset: offset}})
	}
}

func (l *deadLetterLog) page(t *testing.T, index *scan.DeadLetterIndex, from int64, limit int) (positions []int64) {
	t.Helper()
	l.read = 0
	testbed.Must(t, index.Visit(t.Context(), l, from, l.end(), func(position int64, _ deadletter.Parsed) bool {
		positions = append(positions, position)
		return len(positions) < limit
	}))
	return positions
}

func newIndex() *scan.DeadLetterIndex { return scan.NewDeadLetterIndex("t", "c", topic.Position{}) }

func TestAnIndexTellsRepeatsFromOtherDeadLetters(t *testing.T) {
	log := &deadLetterLog{deadLetters: []deadletter.FailedRecord{
		{Connector: "c"},
		{Connector: "c"},
		{Connector: "another", Resets: 1},
		{Connector: "c", Resets: 1},
		{Connector: "c", Attempt: 1},
		{Connector: "c", Record: record.Record{Millis: 1}},
		{Connector: "c", Record: record.Record{Offset: 1}},
		{Connector: "c", Resets: 1, Task: 3},
	}}
	index := newIndex()
	firsts := log.page(t, index, 0, 100)
	repeats := slices.Sorted(maps.Keys(index.Repeats()))
	if !slices.Equal(firsts, []int64{0, 3, 4, 5, 6}) || !slices.Equal(repeats, []int64{1, 7}) {
		t.Errorf("got %v and the repeats %v", firsts, repeats)
	}
	for _, e := range index.Entries() {
		if e.FailedAgain != (e.Position == 0) {
			t.Errorf("got %+v", e)
		}
	}
}

func TestAPageReadsEarlierDeadLettersOnlyOnce(t *testing.T) {
	log := &deadLetterLog{}
	for offset := range int64(1000) {
		log.add(offset)
	}
	index := newIndex()
	want := func(from int64, maxRead int, positions ...int64) {
		t.Helper()
		if got := log.page(t, index, from, 2); !slices.Equal(got, positions) || log.read > maxRead {
			t.Errorf("the page at %d is %v, and read %d dead letters", from, got, log.read)
		}
	}
	want(1000, 0)
	want(0, 10, 0, 1)
	want(998, 990, 998, 999)
	want(500, 10, 500, 501)
	log.add(5, 1000, 999, 1001)
	want(1000, 4, 1001, 1003)
	want(1000, 4, 1001, 1003)
}

func TestAnIndexStartsOverAfterATruncation(t *testing.T) {
	log := &deadLetterLog{}
	log.add(1, 1)
	index := newIndex()
	testbed.Must(t, index.Extend(t.Context(), log, 2))
	if !index.Matches("t", topic.Position{}, 2) || index.Matches("t", topic.Position{}, 1) ||
		index.Matches("t", topic.Position{Offset: 1}, 2) {
		t.Error("the index must match only a topic that has lost nothing")
	}

	log = &deadLetterLog{gap: &kafka.GapError{}}
	log.add(1, 2, 3)
	if index.Extend(t.Context(), log, 3) == nil {
		t.Fatal("the gap was not reported")
	}
	log.gap = nil
	if got := log.page(t, index, 0, 10); !slices.Equal(got, []int64{0, 1, 2}) {
		t.Errorf("got %v", got)
	}
}
