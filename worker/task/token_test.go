package task

import (
	"encoding/json"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/internal/dbname"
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
