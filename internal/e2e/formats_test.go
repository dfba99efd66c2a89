package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

func TestATableIsCreatedFromASchemaAndGrowsWithIt(t *testing.T) {
	const avroID, connectID = `{"name": "id", "type": "long"}`, `{"field": "id", "type": "int64"}`
	connect := func(fields, payload string) string {
		return fmt.Sprintf(`{"schema": {"type": "struct", "fields": [%s]}, "payload": %s}`, fields, payload)
	}
	for format, c := range map[string]struct{ schema, message, laterSchema, laterMessage string }{
		"avro": {
			`{"type": "record", "name": "r", "fields": [` + avroID + `]}`, "\x02",
			`{"type": "record", "name": "r", "fields": [` + avroID + `, {"name": "city", "type": "string"}]}`, "\x04\x08Oslo",
		},
		"protobuf": {
			`syntax = "proto3"; message R { int64 id = 1; }`, "\x08\x01",
			`syntax = "proto3"; message R { int64 id = 1; string city = 2; }`, "\x08\x02\x12\x04Oslo",
		},
		"connect-json": {
			"", connect(connectID, `{"id": 1}`),
			"", connect(connectID+`, {"field": "city", "type": "string"}`, `{"id": 2, "city": "Oslo"}`),
		},
	} {
		t.Run(format, func(t *testing.T) {
			r := newRig(t, "")
			r.proxy.Inject(1, chtest.CutReply)
			r.send(0, c.message)
			r.store("format", format, "format.schema", c.schema, "table.create", "true", "table.evolve", "true")
			r.checkFinalRows("SELECT id, toTypeName(id) FROM t", "1\tInt64")
			r.command("pause", "PAUSED")
			r.store("format.schema", c.laterSchema)
			r.send(0, c.laterMessage)
			r.command("resume", "RUNNING")
			r.checkFinalRows("SELECT id, ifNull(city, '') FROM t ORDER BY id", "1\t", "2\tOslo")
		})
	}
}

func TestTableCreateNeedsASchema(t *testing.T) {
	r := newRig(t, "")
	config, _ := json.Marshal(r.with("table.create", "true"))
	r.checkRefused(http.MethodPut, "/config", string(config), http.StatusBadRequest, "preview")
}

func TestOnlyTheBrokenCSVMessageIsBad(t *testing.T) {
	r := newRig(t, "(id UInt64, name String) "+mergeTree)
	r.send(0, `1,a`, `2,"open`, `3,"x,y"`)
	r.store("format", "csv", "format.columns", "id,name", "errors.tolerance", "all")
	r.checkFinalRows("SELECT id, name FROM t ORDER BY id", "1\ta", "3\tx,y")
	if letters := r.deadLetters(); len(letters) != 1 || letters[0].Offset != 1 {
		t.Fatalf("%+v", letters)
	}
}

func TestDebeziumChangesIntoTheSuggestedTable(t *testing.T) {
	r := newRig(t, "")
	change := func(id int, value string) {
		t.Helper()
		rec := &kgo.Record{Topic: r.topic, Key: idMessage(id)}
		if value != "" {
			rec.Value = []byte(value)
		}
		r.kafka.SendRecords(t, rec)
	}
	change(1, `{"op": "c", "ts_ms": 2000, "after": {"id": 1, "name": "a"}}`)
	change(2, `{"op": "c", "ts_ms": 2000, "after": {"id": 2, "name": "b"}}`)
	change(1, `{"op": "u", "ts_ms": 1000, "after": {"id": 1, "name": "c"}}`)
	r.db.Exec(r.preview(10, "envelope", "debezium").CreateTable)
	r.store("envelope", "debezium")
	r.checkFinalRows("SELECT id, name FROM t FINAL ORDER BY id", "1\tc", "2\tb")
	change(1, `{"op": "d", "before": {"id": 1}}`)
	change(1, "")
	r.checkFinalRows("SELECT id, name FROM t FINAL", "2\tb")
}

func TestChangesWaitWhenTheirTopicGetsMorePartitions(t *testing.T) {
	r := newRig(t, "(id UInt64, _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, _deleted) "+
		"ORDER BY id "+chtest.Window)
	r.store("envelope", "debezium")
	r.send(0, `{"op": "c", "after": {"id": 1}}`)
	r.checkFinalRows(allIDs, "[1]")
	testbed.Must(t, r.kafka.Grow(t.Context(), r.topic, 5))
	testbed.Eventually(t, "the connector waits", func() bool {
		connector := call[workertest.Status](r, http.MethodGet, "/status", "").Connector
		return connector.State == "FAILED" && strings.Contains(connector.Trace, "more partitions")
	})

	r.command("stop", "STOPPED")
	r.db.Exec("TRUNCATE TABLE t")
	var ends []string
	for partition := range 5 {
		ends = append(ends,
			fmt.Sprintf(`{"partition": {"kafka_topic": %q, "kafka_partition": %d}, "offset": {"timestamp": `+
				`"2100-01-01T00:00:00Z"}}`,
				r.topic, partition))
	}
	call[json.RawMessage](r, http.MethodPatch, "/offsets", `{"offsets": [`+strings.Join(ends, ",")+`]}`)
	r.command("resume", "RUNNING")
	r.send(4, `{"op": "r", "after": {"id": 2}}`)
	r.awaitRows(allIDs, "[2]")
}
