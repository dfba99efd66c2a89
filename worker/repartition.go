package worker

import (
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
)

// holdRepartitioned takes out the topics of change events that have got more partitions. A key's
// changes then move to another partition, where their offsets, and so their versions, may be lower.
func (a *admittedTopics) holdRepartitioned(config *connectors.Config, ledger coordinator.Ledger) {
	if config.Mapping.Envelope == "" || !ledger.Started {
		return
	}
	a.topics = slices.DeleteFunc(slices.Clone(a.topics), func(topic kafka.Topic) bool {
		partitions := partitionsOf([]kafka.Topic{topic})
		added := len(ledger.Lacks(partitions))
		if added == 0 || added == len(partitions) {
			return false
		}
		a.waiting = errors.Join(a.waiting, fault.Setupf("topic %s has %d more partitions, so offsets no longer order a key's changes, "+
			"and a stale row could win. Stop the connector, empty the table, set the offsets of all partitions to their ends, "+
			"resume it, and take a new snapshot", topic.Name, added))
		return true
	})
}
