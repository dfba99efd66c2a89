package decode

import (
	"context"
	"slices"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/budget"
)

const good, malformed = `{"id": 1}`, `{"id":`

var table = &column.Table{
	Name:    dbname.Table{Database: "default", Name: "t"},
	Zone:    time.UTC,
	Columns: []column.Def{{Name: "id", Type: "UInt64"}},
}

// oneTable is a catalog that has only table.
type oneTable struct{ Catalog }

func (oneTable) Table(context.Context, dbname.Table) (*column.Table, error) { return table, nil }

type fixture struct {
	config  Config
	budget  *budget.Budget
	account *budget.Account
	pool    *Pool
}

func newFixture(t *testing.T) *fixture {
	config, problems := connectors.Environment{}.Parse(map[string]string{
		"name": "c", "topics": "t", "kafka.brokers": "127.0.0.1:1", "clickhouse.url": "http://127.0.0.1:1",
	})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	f := &fixture{config: Config{Mapper: config.Mapper, Catalog: oneTable{}, Connector: "c"}, budget: budget.New(1 << 30)}
	f.account = f.budget.Open()
	t.Cleanup(f.account.Close)
	f.pool = NewPool(config.Mapper, oneTable{}, f.account)
	return f
}

// decode decodes a chunk that has the values at the offsets from 0 on.
func (f *fixture) decode(t *testing.T, rules Rules, values ...string) Segments {
	partition := topic.Partition{Topic: "t"}
	var records []*record.Record
	for i, value := range values {
		records = append(records, &record.Record{Partition: partition, Offset: int64(i), Value: []byte(value)})
	}
	end := topic.Position{Offset: int64(len(values))}
	if rules.MaxRows == 0 {
		rules.MaxRows = 100
	}
	rules.MaxBytes = 1 << 20
	decoder := New(f.config, f.pool.Take())
	decoder.Limit(budget.Allowance{Account: f.account, MaxBytes: 1 << 28}, nil)
	chunk := kafka.Chunk{Partition: partition, Next: end, Records: slices.Values(records)}
	segments := decoder.Decode(t.Context(), chunk, rules)
	f.pool.Put(decoder.Buffer(), len(segments), false)
	return segments
}

func offsetsOf(rows RowSet) (offsets []int64) {
	for i := range rows.Len() {
		_, offset := rows.Origin(i)
		offsets = append(offsets, offset)
	}
	return offsets
}

func TestRulesDecideWhatBecomesOfEachRecord(t *testing.T) {
	for name, c := range map[string]struct {
		rules            Rules
		second           string
		rows, deadLetter []int64
		stops            bool
	}{
		"all good":         {second: good, rows: []int64{0, 1, 2}},
		"bad":              {second: malformed, rows: []int64{0}, stops: true},
		"bad and tolerant": {rules: Rules{Tolerant: true}, second: malformed, rows: []int64{0, 2}, deadLetter: []int64{1}},
		"marked bad":       {rules: Rules{BadOffsets: []int64{1}}, second: good, rows: []int64{0, 2}, deadLetter: []int64{1}},
		"already produced": {
			rules:  Rules{BadOffsets: []int64{1}, BadRecords: map[int64]BadRecord{1: {Produced: true}}},
			second: good, rows: []int64{0, 2},
		},
		"rejected by the table": {
			rules:  Rules{Tolerant: true, StopOffset: 1, StopErr: fault.Badf("rejected")},
			second: good, rows: []int64{0}, stops: true,
		},
	} {
		segments := newFixture(t).decode(t, c.rules, good, c.second, good)
		last := segments.Last()
		var deadLetters []int64
		for _, dead := range last.DeadLetters {
			deadLetters = append(deadLetters, dead.Offset)
		}
		rows := offsetsOf(segments.RowsFor(table.Name, segments.Ranges()))
		if !slices.Equal(rows, c.rows) || !slices.Equal(deadLetters, c.deadLetter) {
			t.Errorf("%s: got the rows %v and the dead letters %v", name, rows, deadLetters)
		}
		if stopped := last.Err != nil && last.Next.Offset == 1; stopped != c.stops {
			t.Errorf("%s: decoding ended at offset %d with %v", name, last.Next.Offset, last.Err)
		}
	}
}

func TestRowsAreTracedToTheirRecordsAcrossSegments(t *testing.T) {
	segments := newFixture(t).decode(t, Rules{MaxRows: 2}, good, good, good, good, good)
	if len(segments) != 3 || segments.RowCount() != 5 {
		t.Fatalf("got %d rows in %d segments, want 5 in 3", segments.RowCount(), len(segments))
	}
	ranges := segments.Ranges()
	ranges[0].From = 1
	rows := segments.RowsFor(table.Name, ranges)
	if got := offsetsOf(rows.Slice(1, 3)); !slices.Equal(got, []int64{2, 3}) {
		t.Errorf("the slice has the offsets %v", got)
	}
	if got := offsetsOf(rows.Without([]bool{false, true, false, true})); !slices.Equal(got, []int64{1, 3}) {
		t.Errorf("the offsets %v are left", got)
	}
}

func TestABufferIsReusedOnlyWhenEmptyAndFreedWhenIdle(t *testing.T) {
	f := newFixture(t)
	first := f.decode(t, Rules{}, good)
	f.pool.CloseForReading(first)
	second := f.decode(t, Rules{}, good)
	if second[0].Buffer == first[0].Buffer {
		t.Fatal("a buffer was written while it was read")
	}
	f.pool.Release(second...)
	f.pool.Release(first...)
	third := f.decode(t, Rules{}, good)
	if third[0].Buffer != first[0].Buffer {
		t.Error("the last buffer was not reused")
	}
	f.pool.Release(third...)
	if next := f.pool.Trim(time.Now().Add(idleSpareTime), true); !next.IsZero() || f.budget.Used() != 0 {
		t.Errorf("%d bytes are still counted, until %s", f.budget.Used(), next)
	}
}
