package overlap

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/configs"
	"millrace/worker/offsets"
	"millrace/worker/task"
)

// isStopped reports whether a connector is stopped or deleted, and its tasks have parked all offsets. The
// offsets then stay as they are until someone resumes or creates the connector.
func isStopped(state *coordinator.State, name string) bool {
	target := state.Connectors[name].Target
	return target != coordinator.Running && target != coordinator.Paused && state.Ledgers[name].Settled()
}

// checkpointsFor returns a ledger's parked checkpoints in the topics of the given feeds.
func checkpointsFor(ledger coordinator.Ledger, feeds ...WantedFeed) coordinator.Checkpoints {
	topicIDs := map[string]string{}
	for _, f := range feeds {
		topicIDs[f.Topic] = f.TopicID
	}
	checkpoints := coordinator.Checkpoints{}
	for p, checkpoint := range ledger.Parked {
		id, wanted := topicIDs[p.Topic]
		if wanted && (checkpoint.TopicID == id || checkpoint.TopicID == "") {
			// A record that was bad under the old connector's config may be good under the new one's.
			checkpoint.Bad = nil
			checkpoints[p] = checkpoint
		}
	}
	return checkpoints
}

// checkStartConnector returns an error if start.from=connector:NAME names a connector whose offsets cannot be taken
// over.
func checkStartConnector(state *coordinator.State, config *connectors.Config, wanted []WantedFeed) error {
	previous := config.StartConnector
	ledger, hasLedger := state.Ledgers[previous]
	switch {
	case !hasLedger && !configs.Exists(state, previous):
		return fmt.Errorf("no connector, existing or deleted, is named %s; correct the name, or remove the key", previous)
	case !isStopped(state, previous):
		return fmt.Errorf("connector %s is not STOPPED, so its offsets may still move; "+
			"stop it, and wait for that state", previous)
	case len(checkpointsFor(ledger, wanted...)) == 0:
		return fmt.Errorf("connector %s has no offsets for these topics: it never read them, its offsets were reset, "+
			"or the topics were created again. Choose another start.from", previous)
	}
	return nil
}

// canTakeOver reports whether a feed can go on from the connector that start.from names. It cannot while one
// of the new connector's own tasks holds an offset in the topic, since only parked offsets can be replaced.
func canTakeOver(state *coordinator.State, config *connectors.Config, f WantedFeed) bool {
	for p := range state.Ledgers[config.Name].Holders() {
		if p.Topic == f.Topic {
			return false
		}
	}
	previous := config.StartConnector
	return isStopped(state, previous) && len(checkpointsFor(state.Ledgers[previous], f)) > 0
}

// checkInherited makes sure that the offsets to be taken over do not come from a backup of etcd. Only the
// previous connector's group can show that, and the new connector's tasks will read only their own group.
func (c Checker) checkInherited(
	ctx context.Context, state *coordinator.State, config *connectors.Config, feeds []WantedFeed,
) error {
	previous := config.StartConnector
	ledger := state.Ledgers[previous]
	options := config.Kafka
	switch {
	case configs.Exists(state, previous) && c.Configs.Get(state, previous).Err == nil:
		options = c.Configs.Get(state, previous).Config.Kafka
	case ledger.GroupCommits != nil:
		options.Group = ledger.GroupCommits.Group
	default:
		return nil // The previous connector's group is unknown.
	}
	inherited := offsets.FromCheckpoints(checkpointsFor(ledger, feeds...))
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	client := kafka.Open(options)
	defer client.Close()
	commits, err := client.Commits(ctx, slices.Collect(maps.Keys(inherited)))
	if err != nil {
		return fmt.Errorf("cannot check the offsets of connector %s against its group: %w", previous, err)
	}
	runs, err := c.Cluster.Runs(ctx, previous)
	if err != nil {
		return err
	}
	own := kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets}
	group := kafka.Group{Name: options.Group, Commits: task.UnknownCommits(commits, own.Cluster, ledger, runs)}
	if group.Check(own, inherited) != nil {
		return fault.Setupf("the offsets of connector %s may be out of date, "+
			"since group %s has commits that etcd does not know: "+
			"etcd was restored from a backup, or someone else has loaded meanwhile. "+
			"See what the table holds, set the offsets of %[1]s to where loading should go on, and try again. "+
			"If it is deleted, first create it again as STOPPED", previous, options.Group)
	}
	return nil
}

// takeOver ends the previous connector's feeds in the same write that copies its offsets. If that connector is
// resumed or created again, those topics count as new to it, and are refused.
func (d *Decision) takeOver(state *coordinator.State, previousFeeds coordinator.Feeds, newFeeds []WantedFeed) {
	previous := d.config.StartConnector
	taken := slices.DeleteFunc(slices.Clone(newFeeds), func(f WantedFeed) bool { return !d.takenOver[f.Topic] })
	ended := map[string]bool{}
	for _, f := range taken {
		for i, other := range previousFeeds[f.Topic] {
			if !overlaps(state.Ledgers[previous], other, f) {
				continue
			}
			if !other.Past {
				ended[f.Topic] = true
			}
			previousFeeds[f.Topic][i].Past = true
			previousFeeds[f.Topic][i].TakenBy = d.config.Name
		}
	}
	d.update.Feeds[previous] = previousFeeds
	d.copyOffsets(state, taken)
	d.update.Ledgers[previous] = func(ledger *coordinator.Ledger) {
		ledger.Active = slices.DeleteFunc(ledger.Active, func(p topic.Partition) bool { return ended[p.Topic] })
	}
}

// copyOffsets gives the connector the offsets of the one that start.from names. They replace offsets of its own
// only in the topics that it takes over.
func (d *Decision) copyOffsets(state *coordinator.State, feeds []WantedFeed) {
	previous := state.Ledgers[d.config.StartConnector]
	inherited := checkpointsFor(previous, feeds...)
	if d.update.Ledgers == nil {
		d.update.Ledgers = map[string]func(*coordinator.Ledger){}
	}
	d.update.DependsOn = []string{d.config.StartConnector}
	d.update.Ledgers[d.config.Name] = func(ledger *coordinator.Ledger) {
		ledger.TrackGroupCommits(d.config.Kafka.Group)
		missing := ledger.Lacks(inherited.Partitions())
		// If the two share a group, a commit with a higher count of resets than the ledger's would look like
		// a reset that etcd has lost.
		ledger.Resets = max(ledger.Resets, previous.Resets)
		replacesOwnOffsets := len(missing) < len(inherited) && len(d.takenOver) > 0
		if replacesOwnOffsets {
			ledger.Resets++
		}
		for p, checkpoint := range inherited {
			if missing.Has(p) || d.takenOver[p.Topic] {
				ledger.Start(p, checkpoint)
			}
		}
	}
}
