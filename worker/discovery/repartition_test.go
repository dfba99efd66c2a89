package discovery

import (
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/overlap"
)

func TestOnlyChangeEventsWaitAfterARepartition(t *testing.T) {
	ledger := coordinator.Ledger{Started: true, Parked: coordinator.Checkpoints{{Topic: "grown"}: {}}}
	admitted := overlap.Admitted{Topics: []kafka.Topic{{Name: "grown", Partitions: 2}, {Name: "new", Partitions: 2}}}
	config := &connectors.Config{}
	if kept := withoutRepartitioned(admitted, config, ledger); len(kept.Topics) != 2 || kept.LeftOut != nil {
		t.Errorf("plain records give %+v", kept)
	}
	config.Mapping.Envelope = "debezium"
	kept := withoutRepartitioned(admitted, config, ledger)
	if len(kept.Topics) != 1 || kept.Topics[0].Name != "new" || kept.LeftOut == nil {
		t.Fatalf("change events give %+v", kept)
	}
	if !strings.Contains(kept.LeftOut.Error(), "topic grown has 1 more partitions") {
		t.Errorf("the reason is: %v", kept.LeftOut)
	}
}
