package audit

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"testing"

	"millrace/connectors"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// fixture is a topic of one partition and the table events. The tests write the table's rows themselves.
type fixture struct {
	t     *testing.T
	db    *chtest.DB
	kafka *kafkatest.Cluster
	topic string
	job   Job
}

func newFixture(t *testing.T, keys map[string]string) *fixture {
	t.Parallel()
	f := &fixture{t: t, db: chtest.NewDB(t), kafka: kafkatest.Shared(t)}
	f.topic = f.kafka.Topic(t, 1)
	f.db.Exec("CREATE TABLE events (id UInt8, _partition UInt32, _offset UInt64) ENGINE MergeTree ORDER BY _offset")
	written := map[string]string{
		"name":                "c",
		"topics":              f.topic,
		"kafka.brokers":       f.kafka.Brokers(),
		"clickhouse.url":      f.db.URL,
		"clickhouse.database": f.db.Name,
		"clickhouse.table":    "events",
	}
	maps.Copy(written, keys)
	config, problems := connectors.Environment{}.Parse(written)
	testbed.Must(t, problems.Err())
	client := kafka.Open(config.Kafka)
	t.Cleanup(client.Close)
	f.job = Job{
		Config:   config,
		Source:   scan.Kafka{Client: client},
		IsShared: func(string, dbname.Table) bool { return false },
		Progress: func(Report) {},
	}
	return f
}

func (f *fixture) fill(records int) {
	testbed.Must(f.t, f.kafka.Fill(f.t.Context(), f.topic, 1, 0, records, func(int) []byte { return []byte(`{"id": 1}`) }))
}

// insert adds a row for each offset in an SQL array.
func (f *fixture) insert(table, offsets string) {
	f.db.Exec(fmt.Sprintf("INSERT INTO %s (_offset) SELECT arrayJoin(%s)", table, offsets))
}

func (f *fixture) run(from, to int64) (Report, error) {
	start := topic.Position{Offset: from, Epoch: topic.NoEpoch}
	f.job.Ranges = []scan.FetchRange{{Partition: topic.Partition{Topic: f.topic}, From: start, To: to}}
	return Run(f.t.Context(), f.job)
}

// wantMismatches audits, and compares the findings with texts such as "missing events 2-4: 2".
func (f *fixture) wantMismatches(from, to int64, want ...string) Report {
	f.t.Helper()
	report, err := f.run(from, to)
	testbed.Must(f.t, err)
	var got []string
	describe := func(kind string, list []Mismatch) {
		for _, m := range list {
			got = append(got, fmt.Sprintf("%s %s %d-%d: %d", kind, m.Table[len(f.db.Name+"."):], m.From, m.To, m.Rows))
		}
	}
	describe("missing", report.Missing)
	describe("doubled", report.Doubled)
	describe("unexpected", report.Unexpected)
	if !reflect.DeepEqual(got, want) || !report.Done || report.OK != (len(want) == 0) {
		f.t.Errorf("got %q with done %t and OK %t, want %q", got, report.Done, report.OK, want)
	}
	return report
}

func TestATableWithEveryRowOnceIsOK(t *testing.T) {
	f := newFixture(t, nil)
	f.kafka.Send(t, f.topic, 0, `{"id": 1}`, `[{"id": 2}, {"id": 3}]`, "a dead letter", `{"id": 4}`)
	f.insert("events", "[0, 1, 1, 3]")
	f.job.DeadLetterOffsets = map[topic.Partition][]int64{{Topic: f.topic}: {2}}
	var progress Report
	f.job.Progress = func(r Report) { progress = r }
	report := f.wantMismatches(0, 4)
	if report.Total != 4 || report.Checked != 4 || report.Records != 4 || report.Rows != 4 || report.DeadLetters != 1 {
		t.Errorf("the report is %+v", report)
	}
	if progress.Done || progress.Checked != 4 {
		t.Errorf("the last progress was %+v", progress)
	}
}

func TestMissingDoubledAndUnexpectedRowsAreFound(t *testing.T) {
	f := newFixture(t, nil)
	f.fill(10)
	f.job.DeadLetterOffsets = map[topic.Partition][]int64{{Topic: f.topic}: {2, 8}}
	// The number of rows is right, so only the checksum shows that something is wrong.
	f.insert("events", "[0, 4, 5, 5, 6, 7, 8, 9]")
	f.wantMismatches(0, 10, "missing events 1-4: 2", "doubled events 5-6: 1", "unexpected events 8-9: 1")
	f.wantMismatches(6, 8)
}

func TestAMismatchAcrossTwoBucketsIsListedOnce(t *testing.T) {
	f := newFixture(t, nil)
	f.fill(bucketSize + 10)
	f.insert("events", fmt.Sprintf("range(%d)", bucketSize-3))
	f.wantMismatches(0, bucketSize+10, fmt.Sprintf("missing events %d-%d: 13", bucketSize-3, bucketSize+10))
}

func TestRowsAreUnexpectedWhereNoRecordGivesAny(t *testing.T) {
	f := newFixture(t, nil)
	f.fill(2)
	f.job.DeadLetterOffsets = map[topic.Partition][]int64{{Topic: f.topic}: {0, 1}}
	f.insert("events", "[1]")
	f.wantMismatches(0, 2, "unexpected events 1-2: 1")
}

func TestARecordThatNoLongerDecodesNeedsAnyNumberOfRows(t *testing.T) {
	f := newFixture(t, nil)
	const tooLarge = `{"id": 300}`
	f.kafka.Send(t, f.topic, 0, tooLarge, tooLarge, tooLarge)
	f.insert("events", "[0, 1, 1]")
	f.wantMismatches(0, 3, "missing events 2-3: 1")
}

func TestEachTableThatMessagesChooseIsCompared(t *testing.T) {
	f := newFixture(t, map[string]string{"clickhouse.table": "events_{field.id}"})
	f.db.Exec("CREATE TABLE events_1 AS events", "CREATE TABLE events_2 AS events")
	f.kafka.Send(t, f.topic, 0, `{"id": 1}`, `{"id": 2}`)
	f.insert("events_1", "[0, 1]")
	f.wantMismatches(0, 2, "missing events_2 1-2: 1", "unexpected events_1 1-2: 1")
}

func TestALongListIsTruncated(t *testing.T) {
	f := newFixture(t, nil)
	const records = 2*maxMismatches + 10
	f.fill(records)
	f.insert("events", fmt.Sprintf("range(0, %d, 2)", records))
	report, err := f.run(0, records)
	if err != nil || report.OK || !report.Truncated || len(report.Missing) != maxMismatches {
		t.Errorf("got %d mismatches with OK %t and truncated %t, %v", len(report.Missing), report.OK, report.Truncated, err)
	}
}

func TestATableThatHidesItsRowsOriginCannotBeAudited(t *testing.T) {
	f := newFixture(t, nil)
	f.fill(1)
	f.job.IsShared = func(string, dbname.Table) bool { return true }
	if _, err := f.run(0, 1); !errors.Is(err, column.ErrCannotTell) {
		t.Errorf("a shared table without _topic gives %v", err)
	}
	f.job.IsShared = func(string, dbname.Table) bool { return false }
	f.db.Exec("ALTER TABLE events DROP COLUMN _partition")
	if _, err := f.run(0, 1); !errors.Is(err, column.ErrCannotTell) {
		t.Errorf("a table without _partition gives %v", err)
	}
}
