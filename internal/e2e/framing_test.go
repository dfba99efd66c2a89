package e2e

import (
	"testing"

	"millrace/internal/testbed"
)

const idRecord = `{"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}`

func TestAWrongSchemaMakesNoDeadLetters(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.send(0, "\x02\x02a", "\x04\x02b")
	r.store("format", "avro", "format.schema", idRecord, "errors.tolerance", "all")
	r.awaitTaskProblem("FAILED", "format.schema")
	r.store("format.schema", `{"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}, {"name": "s", `+
		`"type": "string"}]}`)
	r.checkFinalRows("SELECT id FROM t ORDER BY id", "1", "2")
	if letters := r.deadLetters(); len(letters) != 0 {
		t.Fatalf("%+v", letters)
	}
}

func TestOneUndecodableRecordAfterARestartIsADeadLetter(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.send(0, "\x02")
	r.store("format", "avro", "format.schema", idRecord, "errors.tolerance", "all")
	r.checkFinalRows("SELECT id FROM t", "1")
	testbed.Must(t, r.worker.Stop())
	r.send(0, "\x02\x02a")
	r.restartWorker()
	r.awaitTaskProblem("FAILED", "offset 1")
	r.send(0, "\x04")
	r.checkFinalRows("SELECT id FROM t ORDER BY id", "1", "2")
	if letters := r.deadLetters(); len(letters) != 1 || letters[0].Offset != 1 {
		t.Fatalf("%+v", letters)
	}
}
