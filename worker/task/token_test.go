package task

import (
	"encoding/json"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func TestBlockTokenIsPinned(t *testing.T) {
	got := blockToken("BATCH", dbname.Table{Database: "db", Name: "t"}, coordinator.Ranges{
		{Partition: topic.Partition{Topic: "a", Number: 0}, TopicID: "ID", From: 5, To: 9, Epoch: 3},
		{Partition: topic.Partition{Topic: "b", Number: 12}, From: 0, To: 1},
	})
	if want := "23623988694e3e4ba99f1758aca974578803a9cfd428454fa4e9a96adff0c35e"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGenerationIsPinned(t *testing.T) {
	if got, want := generationOf(map[string]string{"format": "json", "a": "b=c"}), "30adb4bed93b5a15"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAStoredDedupRecordCanBeRead(t *testing.T) {
	for text, multiTable := range map[string]bool{`{"definition":"d"}`: false, `{"definition":"d","linked":true}`: true} {
		var r dedupRecord
		err := json.Unmarshal([]byte(text), &r)
		if err != nil || r.MultiTable != multiTable || !r.SameDefinition(clickhouse.DedupState{Definition: "d"}) {
			t.Errorf("%s gave %+v, %v", text, r, err)
		}
	}
}

func TestADividedBatchIsStoredAsBefore(t *testing.T) {
	const stored = `{"id":"B","time":"0001-01-01T00:00:00Z","generation":"","bytes":0,"ranges":[],"blocks":[` +
		`{"table":{"database":"db","name":"t"},"token":"k",` +
		`"witness":{"time":"0001-01-01T00:00:00Z","definition":"d","stores":[` +
		`{"name":"db.u","uuid":"","server":"","release":"","count":0,"window":0,"clock":0,"last_blocks":{"all":4},` +
		`"renumbered":true,"via":"db.v","queries":"q","keys":"k","columns":"c"}],"rules":1,"rows":3,"inserts":2,` +
		`"only":{"route":{"table":"db.u","views":"db.v"},"except":["1"],"all":[{"table":"db.t"}],"counted":true}},` +
		`"untouched":true}],"partial":true,` +
		`"partly_loaded":[{"topic":"a","partition":1,"offsets":[7],"loaded_into":"[]"}]}`
	var before coordinator.Batch
	testbed.Must(t, json.Unmarshal([]byte(stored), &before))
	b, err := batchFromJournal(before)
	testbed.Must(t, err)
	k := b.blocks[0]
	if k.mayHaveLanded() || k.dedup.Only.Route != k.dedup.Tables[0].Route() {
		t.Errorf("the block is read as %+v", k)
	}
	testbed.Must(t, k.setDedupState(k.dedup.DedupState))
	b.endAttempt(errCause)
	if text, err := json.Marshal(b.forJournal()); err != nil || string(text) != stored {
		t.Errorf("wrote %s, %v", text, err)
	}
}
