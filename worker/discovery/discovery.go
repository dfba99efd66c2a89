// Package discovery finds a connector's partitions, and gives each new one its start offset in the ledger.
//
// The leader does that every few seconds. The worker that creates a connector does it once too, so that the
// start offsets are fixed before the request is answered.
package discovery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/configs"
	"millrace/worker/metrics"
	"millrace/worker/offsets"
	"millrace/worker/overlap"
)

// round is one run of discovery for one connector.
type round struct {
	cluster   *coordinator.Cluster
	client    *kafka.Client
	state     *coordinator.State
	name      string
	connector *configs.Connector
	// ledger is the connector's ledger in state. It may be out of date by the time the round writes.
	ledger coordinator.Ledger
	// topicIDs holds, by name, the id of each topic that the config selects and Kafka has.
	topicIDs map[string]string
}

// Run lists a connector's partitions in its ledger. If some topics cannot be loaded, it lists the others, and
// returns why.
func Run(
	ctx context.Context, cluster *coordinator.Cluster, cache *configs.Cache,
	state *coordinator.State, name string, client *kafka.Client,
) error {
	connector := cache.Get(state, name)
	if connector.Err != nil {
		return connector.Err
	}
	config := connector.Config
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return err
	}
	if err := connectors.CheckPartitions(len(offsets.PartitionsOf(topics...))); err != nil {
		return fault.Setupf("%w", err)
	}
	r := round{
		cluster: cluster, client: client, state: state, name: name, connector: connector,
		ledger: state.Ledgers[name], topicIDs: map[string]string{},
	}
	for _, t := range topics {
		r.topicIDs[t.Name] = t.ID
	}

	checker := overlap.Checker{Cluster: cluster, Configs: cache}
	admitted, err := checker.AdmitTopics(ctx, state, connector, client, topics)
	if err != nil {
		return err
	}
	admitted = withoutRepartitioned(admitted, config, r.ledger)
	active := offsets.PartitionsOf(admitted.Topics...)
	if !isCurrent(r.ledger, active) {
		if err := r.updateLedger(ctx, active); err != nil {
			return err
		}
	}
	if !r.ledger.Started || r.ledger.Replay != nil {
		if err := offsets.SyncReplayPosition(ctx, cluster, state, config, client); err != nil {
			return err
		}
	}
	for _, topicName := range config.Topics {
		if _, exists := r.topicIDs[topicName]; !exists {
			return fault.Setupf("topic %s does not exist; create it, or take it out of the config", topicName)
		}
	}
	return admitted.LeftOut
}

// isCurrent reports whether a ledger lists exactly these partitions, and has an offset for each.
func isCurrent(ledger coordinator.Ledger, active assign.Set) bool {
	initialized := ledger.Started && ledger.GroupCommits != nil
	return initialized && slices.Equal(active, ledger.Active) && len(ledger.Lacks(active)) == 0
}

// updateLedger makes the given partitions the active ones, and starts those that have no offset.
func (r round) updateLedger(ctx context.Context, active assign.Set) error {
	config := r.connector.Config
	starts, origin, err := r.startOffsets(ctx, r.ledger.Lacks(active), active)
	if err != nil {
		return err
	}
	checkpoints, err := offsets.ToCheckpoints(ctx, r.client, starts)
	if err != nil {
		return err
	}
	if !r.ledger.Started {
		inheritEpochs(checkpoints, r.state.Ledgers[config.StartConnector].Parked)
	}
	var added int
	err = r.cluster.EditLedger(ctx, r.name, func(connector coordinator.Connector, ledger *coordinator.Ledger) error {
		added = 0 // The edit runs again after a conflict.
		missing := ledger.Lacks(active)
		lacksStart := slices.ContainsFunc(missing, func(p topic.Partition) bool {
			_, found := starts[p]
			return !found
		})
		outdated := lacksStart || ledger.Resets != r.ledger.Resets || !maps.Equal(connector.Config, r.connector.Stored)
		// If the connector has been stopped meanwhile, another one may have taken over its topics.
		stopped := connector.Target != coordinator.Running && connector.Target != coordinator.Paused
		if outdated || stopped || isCurrent(*ledger, active) {
			return coordinator.ErrUnchanged
		}
		ledger.TrackGroupCommits(config.Kafka.Group)
		for _, p := range missing {
			ledger.Start(p, checkpoints[p])
		}
		ledger.Active = active
		ledger.Started = true
		added = len(missing)
		return nil
	})
	if err == nil && added > 0 {
		r.connector.Metrics.LogEvent(metrics.EventState, fmt.Sprintf("%d new partitions start %s", added, origin))
	}
	return err
}
