package main

import (
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func TestTheLogKeepsTheCauseAndFixOfAnErrorThatQuotesNoMessage(t *testing.T) {
	r := newRig(t)
	r.create()
	r.fill(0, 10)
	r.awaitRows(10)
	r.cli(0, "stop", r.name)
	client := kafka.Open(kafka.Options{Brokers: strings.Split(r.kafka.Brokers(), ","), Group: "connect-" + r.name})
	defer client.Close()
	ahead := map[topic.Partition]int64{{Topic: r.topic}: 1000}
	testbed.Must(t, client.CommitOffsets(t.Context(), ahead, kafka.CommitMetadata{}))
	testbed.Must(t, r.worker.SendCommand(t.Context(), r.name, "resume"))
	testbed.Eventually(t, "the log names the group's offset",
		func() bool { return strings.Contains(r.worker.Log(), "offset 1000 of") })
	mustSay(t, r.worker.Log(), "restored", "set its offsets")
	mustNotSay(t, r.worker.Log(), fault.Withheld)
}
