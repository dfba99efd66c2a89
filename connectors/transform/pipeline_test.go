package transform_test

import (
	"slices"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
	"millrace/connectors/transform"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func numbered(edits string) map[int]string {
	byNumber := map[int]string{}
	for i, edit := range strings.Split(edits, "; ") {
		byNumber[i+1] = edit
	}
	return byNumber
}

func message(value string) *record.Record {
	return &record.Record{
		Partition: topic.Partition{Topic: "t", Number: 3},
		Offset:    42,
		Millis:    1700000000123,
		Value:     []byte(value),
	}
}

// output is what a pipeline made of one record. The rows are as a String column would store them.
type output struct {
	rows    []string
	dropped int
}

// run passes a record of JSON through a new pipeline.
func run(t *testing.T, o transform.Options, rec *record.Record) (output, error) {
	t.Helper()
	o.NameSeparators = "."
	program, err := transform.Compile(o)
	testbed.Must(t, err)
	var got output
	config := transform.PipelineConfig{Values: new(json.Decoder), Emit: func(row *format.Value) error {
		got.rows = append(got.rows, string(row.AppendText(nil)))
		return nil
	}}
	if program.ReadsKey() {
		config.Keys = new(json.Decoder)
	}
	pipeline := program.NewPipeline(config)
	err = pipeline.Run(t.Context(), rec)
	got.dropped = pipeline.Dropped
	return got, err
}

func wantRow(t *testing.T, edits, value, want string) {
	t.Helper()
	got, err := run(t, transform.Options{Reshape: numbered(edits)}, message(value))
	if err != nil || !slices.Equal(got.rows, []string{want}) {
		t.Errorf("%s of %s gives %s (%v), want %s", edits, value, got.rows, err, want)
	}
}

func wantBadRecord(t *testing.T, err error, phrases ...string) {
	t.Helper()
	isMissing := func(phrase string) bool { return !strings.Contains(err.Error(), phrase) }
	if err == nil || fault.KindOf(err) != fault.BadRecord || slices.ContainsFunc(phrases, isMissing) {
		t.Errorf("got %v, want a bad record with %q", err, phrases)
	}
}

func TestTheFilterAndConditionsSeeTheRowBeforeAnyEdit(t *testing.T) {
	options := transform.Options{
		Filter:    "n != 2",
		Reshape:   numbered("pick $.row; set-text first yes"),
		ReshapeIf: map[int]string{2: "n == 1"},
	}
	got, err := run(t, options, message(`[{"n":1,"row":{"id":1}}, {"n":2,"row":{}}, {"n":3}, {"n":4,"row":{"id":4}}]`))
	testbed.Must(t, err)
	if want := []string{`{"id":1,"first":"yes"}`, `{"id":4}`}; !slices.Equal(got.rows, want) || got.dropped != 2 {
		t.Errorf("got %+v, want %s and 2 dropped", got, want)
	}
}
