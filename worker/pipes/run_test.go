package pipes

import (
	"strings"
	"testing"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/worker/api"
)

func TestValuesReplaceDefaultsAndAreChecked(t *testing.T) {
	f := newFixture(t)
	d := pipe("SELECT id FROM events WHERE id BETWEEN {from:UInt8} AND {to:UInt8} ORDER BY id")
	d.Defaults = map[string]*string{"to": new("2")}
	f.put(d)
	f.wantResult("from=1", "1\n2\n")
	f.wantResult("from=2&to=3", "2\n3\n")
	for query, message := range map[string]string{
		"":              `"from" is missing`,
		"from=1&too=3":  `"too" is unknown; this pipe has: from, to`,
		"from=1&from=2": `"from" is given twice`,
		"from=one":      "UInt8",
	} {
		_, err := f.run(query, false)
		wantError(t, err, api.Invalid, message)
	}
}

func TestOnlyATrustedCallerGetsClickHousesMessage(t *testing.T) {
	f := newFixture(t)
	f.put(pipe("SELECT throwIf(id = 2, 'private text') FROM events"))
	_, err := f.run("", true)
	wantError(t, err, api.Unavailable, "private text")
	_, err = f.run("", false)
	wantError(t, err, api.Unavailable, "an admin who calls it")
	if err != nil && strings.Contains(err.Error(), "private text") {
		t.Errorf("any caller gets %v", err)
	}
}

func TestAResultOverTheLimitIsRejected(t *testing.T) {
	f := newFixture(t)
	f.put(pipe("SELECT repeat('x', {width:UInt32}) FROM numbers({rows:UInt32})"))
	for _, query := range []string{"width=1&rows=200000", "width=1000&rows=20000"} {
		_, err := f.run(query, false)
		wantError(t, err, api.TooLarge, "over the limit")
	}
}

func TestAQueryThatFindsNoFreeSlotAsksForARetry(t *testing.T) {
	f := newFixture(t)
	f.put(pipe("SELECT 1"))
	for range maxQueries {
		f.pipes.running <- struct{}{}
	}
	_, err := f.run("", false)
	wantError(t, err, api.Busy, "too many queries")
	<-f.pipes.running
	f.wantResult("", "1\n")
}

func TestAPipeWhoseConnectorIsGoneCannotRun(t *testing.T) {
	f := newFixture(t)
	_, err := f.cluster.PutPipe(t.Context(), "p", coordinator.Pipe{Connector: "gone", SQL: "SELECT 1"})
	testbed.Must(t, err)
	_, err = f.run("", false)
	wantError(t, err, api.Conflict, "connector, gone, does not exist")
}
