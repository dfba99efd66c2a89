package discovery

import (
	"errors"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/coordinator"
	"millrace/worker/offsets"
	"millrace/worker/overlap"
)

// withoutRepartitioned leaves out each topic of change events that has gained partitions. A row's version is its
// record's offset. When a key moves to a new partition, its later changes get lower offsets, and so would lose
// to its earlier ones.
func withoutRepartitioned(
	admitted overlap.Admitted, config *connectors.Config, ledger coordinator.Ledger,
) overlap.Admitted {
	if config.Mapping.Envelope == "" || !ledger.Started {
		return admitted
	}
	kept := overlap.Admitted{LeftOut: admitted.LeftOut}
	for _, t := range admitted.Topics {
		partitions := offsets.PartitionsOf(t)
		added := len(ledger.Lacks(partitions))
		isNewTopic := added == len(partitions)
		if added == 0 || isNewTopic {
			kept.Topics = append(kept.Topics, t)
			continue
		}
		err := fault.Setupf("topic %s has %d more partitions, so offsets no longer order a key's changes, "+
			"and a stale row could win. Stop the connector, empty the table, "+
			"set the offsets of all partitions to their ends, resume it, and take a new snapshot", t.Name, added)
		kept.LeftOut = errors.Join(kept.LeftOut, err)
	}
	return kept
}
