package preview

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
	"millrace/worker/budget"
)

// fixture is a topic of two partitions, an empty database, and a config that loads the topic into events.
type fixture struct {
	t         *testing.T
	db        *chtest.DB
	kafka     *kafkatest.Cluster
	topic     string
	config    map[string]string
	maxMemory int64
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, db: chtest.NewDB(t), kafka: kafkatest.Shared(t), maxMemory: 64 << 20}
	f.topic = f.kafka.Topic(t, 2)
	f.config = map[string]string{
		"name":                "c",
		"topics":              f.topic,
		"kafka.brokers":       f.kafka.Brokers(),
		"clickhouse.url":      f.db.URL,
		"clickhouse.database": f.db.Name,
		"clickhouse.table":    "events",
	}
	return f
}

func (f *fixture) createTable(columns string) {
	f.db.Exec("CREATE TABLE events (" + columns + ") ENGINE MergeTree ORDER BY tuple()")
}

func (f *fixture) run(limit int) (result Result, err error) {
	config, problems := connectors.Environment{}.Parse(f.config)
	testbed.Must(f.t, problems.Err())
	account := budget.New(f.maxMemory).Open()
	defer account.Close()
	_, err = account.Run(f.t.Context(), f.maxMemory/8, f.maxMemory, func(m *budget.Reservation) (err error) {
		result, err = Run(f.t.Context(), config, limit, m)
		return err
	})
	return result, err
}

// wantRows previews, and compares the rows with texts of the form "partition/offset JSON".
func (f *fixture) wantRows(limit int, want ...string) Result {
	f.t.Helper()
	result, err := f.run(limit)
	testbed.Must(f.t, err)
	var got []string
	for _, row := range result.Rows {
		got = append(got, fmt.Sprintf("%d/%d %s", row.Partition, row.Offset, row.Row))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the rows are %q, want %q", got, want)
	}
	return result
}

func TestTheNewestRecordsAreShownAsTheTableWouldStoreThem(t *testing.T) {
	f := newFixture(t)
	f.createTable("id UInt8, twice UInt16 DEFAULT id * 2")
	f.wantRows(3)
	f.kafka.Send(t, f.topic, 0, `{"id": 1}`, `{"id": 2}`, `{"id": 3, "extra": true}`)
	f.kafka.Send(t, f.topic, 1, `{"id": 4}`, `{"id": 5}`)
	result := f.wantRows(3, `0/1 {"id":2,"twice":4}`, `0/2 {"id":3,"twice":6}`, `1/1 {"id":5,"twice":10}`)
	if result.Sampled != 3 || !maps.Equal(result.Ignored, map[string]int{"extra": 1}) {
		t.Errorf("the result is %+v", result)
	}
	if n := f.db.Int("SELECT count() FROM events"); n != 0 {
		t.Errorf("%d rows were inserted", n)
	}
}

func TestBadRecordsAreListedBesideTheRows(t *testing.T) {
	f := newFixture(t)
	f.createTable("id UInt8, CONSTRAINT no_five CHECK id != 5")
	f.kafka.Send(t, f.topic, 0, `{"id": 1}`, `{"id": 5}`, `{"id": 300}`, `[{"id": 2}, {"id": 3}]`)
	errs := f.wantRows(10, `0/0 {"id":1}`, `0/3 {"id":2}`, `0/3 {"id":3}`).Errors
	if len(errs) != 2 {
		t.Fatalf("the errors are %+v", errs)
	}
	if errs[0].Offset != 1 || !strings.Contains(errs[0].Error, "no_five") {
		t.Errorf("the row that ClickHouse rejects gives %+v", errs[0])
	}
	if errs[1].Offset != 2 || errs[1].Column != "id" {
		t.Errorf("the value that does not fit gives %+v", errs[1])
	}
}

func TestAMissingTableIsSuggestedAndNotCreated(t *testing.T) {
	f := newFixture(t)
	f.config["table.create"] = "true"
	f.kafka.Send(t, f.topic, 0, `{"name": "a"}`, `{"name": "b"}`)
	result := f.wantRows(10)
	if tables := f.db.Text("SHOW TABLES"); tables != "" || len(result.Errors) > 0 {
		t.Fatalf("the database has %q, and the errors are %+v", tables, result.Errors)
	}
	f.db.Exec(result.CreateTable)
	result, err := f.run(10)
	if err != nil || len(result.Rows) != 2 || result.CreateTable != "" {
		t.Errorf("with the suggested table, the result is %+v, %v", result, err)
	}
}

func TestRowsThatDoNotFitTheReplyAreCounted(t *testing.T) {
	f := newFixture(t)
	f.maxMemory = 16 << 20
	f.createTable("note String")
	message := fmt.Sprintf(`{"note": %q}`, strings.Repeat("x", 100_000))
	f.kafka.Send(t, f.topic, 0, slices.Repeat([]string{message}, 5)...)
	result, err := f.run(5)
	if err != nil || len(result.Rows) == 0 || result.Omitted == 0 || len(result.Rows)+result.Omitted != 5 {
		t.Errorf("%d rows are shown and %d omitted, %v", len(result.Rows), result.Omitted, err)
	}
}

func TestARecordThatDoesNotFitInMemoryIsAnError(t *testing.T) {
	f := newFixture(t)
	f.maxMemory = 512 << 10
	f.createTable("note String")
	f.kafka.Send(t, f.topic, 0, fmt.Sprintf(`{"note": %q}`, strings.Repeat("x", 800_000)))
	_, err := f.run(1)
	if _, ok := errors.AsType[*budget.TooLargeError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestSpreadGivesWhatSmallPartitionsLackToTheOthers(t *testing.T) {
	partitions := []topic.Partition{{Number: 0}, {Number: 1}, {Number: 2}, {Number: 3}}
	sizes := []int64{0, 1, 100, 100}
	got := spread(8, partitions, func(p topic.Partition) int64 { return sizes[p.Number] })
	want := map[topic.Partition]int{{Number: 1}: 1, {Number: 2}: 4, {Number: 3}: 3}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
