package e2e

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

// newViewRig has a view that converts the text n of the table t for the table u.
func newViewRig(t *testing.T) *rig {
	r := newRig(t, "(id UInt64, n String) "+mergeTree)
	r.db.Exec("CREATE TABLE u (id UInt64, n Int64) "+mergeTree,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id, toInt64(n) AS n FROM t")
	return r
}

// numbersAsText returns messages with the given ids. n is empty if the id ends in 7.
func numbersAsText(from, to int) (messages []string) {
	for id := from; id < to; id++ {
		n := fmt.Sprint(id)
		if id%10 == 7 {
			n = ""
		}
		messages = append(messages, fmt.Sprintf(`{"id": %d, "n": %q}`, id, n))
	}
	return messages
}

const countsOfBoth = "SELECT (SELECT (count(), uniqExact(id)) FROM t), (SELECT (count(), uniqExact(id)) FROM u)"

func TestRowsThatAViewRejectsBecomeDeadLetters(t *testing.T) {
	testbed.Slow(t)
	r := newViewRig(t)
	r.send(0, numbersAsText(0, 500)...)
	r.store("errors.tolerance", "all")
	r.awaitRows(countsOfBoth, "(450,450)\t(450,450)")
	r.send(0, numbersAsText(500, 750)...)
	r.send(1, numbersAsText(750, 1000)...)
	r.awaitRows(countsOfBoth, "(900,900)\t(900,900)")
	r.send(2, numbersAsText(1007, 1008)...)
	r.checkFinalRows(countsOfBoth, "(900,900)\t(900,900)")
	letters := r.deadLetters()
	for _, letter := range letters {
		if !strings.HasSuffix(letter.Value.Text, `7, "n": ""}`) || !strings.Contains(letter.Error, ".v rejects the row") {
			t.Fatalf("%+v", letter)
		}
	}
	if len(letters) != 101 {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestARowThatAViewRejectsStopsOnlyItsPartition(t *testing.T) {
	testbed.Slow(t)
	r := newViewRig(t)
	// The view has taken no row yet, so it may be at fault itself.
	r.send(0, numbersAsText(7, 8)...)
	r.store()
	r.awaitTaskProblem("FAILED", "takes none of the rows")
	r.post(r.skipPath(0), "")

	r.send(1, numbersAsText(15, 19)...)
	r.awaitTaskProblem("FAILED", "partition 1", "offset 2", ".v rejects the row")
	r.send(2, numbersAsText(20, 21)...)
	r.awaitRows(allIDs, "[15,16,20]")
	r.post(r.skipPath(1), "")
	r.checkFinalRows(countsOfBoth, "(4,4)\t(4,4)")
}

func TestManyRowsThatADefaultRejects(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64, s String, day Date DEFAULT toDate(s)) "+mergeTree)
	r.fill(0, 20_000)
	r.store("errors.tolerance", "all")
	r.awaitDrained()
	r.send(0, `{"id": 1, "s": "2024-01-02"}`)
	r.checkFinalRows(allIDs, "[1]")
	if got := r.counts().DeadLetters; got != 20_000 {
		t.Errorf("got %d dead letters", got)
	}
}
