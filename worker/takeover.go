package worker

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
	"millrace/worker/task"
)

// atRest reports whether a connector's offsets are final until someone resumes or creates it.
func atRest(state *coordinator.State, name string) bool {
	target := state.Connectors[name].Target
	return target != coordinator.Running && target != coordinator.Paused && state.Ledgers[name].Settled()
}

// offsetsFor returns a ledger's parked offsets in the topics of some feeds.
func offsetsFor(ledger coordinator.Ledger, feeds ...wantedFeed) coordinator.Checkpoints {
	ids := map[string]string{}
	for _, f := range feeds {
		ids[f.Topic] = f.TopicID
	}
	offsets := coordinator.Checkpoints{}
	for p, at := range ledger.Parked {
		if id, ok := ids[p.Topic]; ok && (at.TopicID == id || at.TopicID == "") {
			// Which records are bad is for the new connector's config to say.
			at.Bad = nil
			offsets[p] = at
		}
	}
	return offsets
}

// checkStartConnector says what is wrong with start.from=connector:NAME.
func checkStartConnector(state *coordinator.State, config *connectors.Config, wanted []wantedFeed) error {
	from := config.StartConnector
	ledger, known := state.Ledgers[from]
	switch {
	case !known && state.Connectors[from].Target == "":
		return fmt.Errorf("no connector, living or deleted, is named %s; correct the name, or take the key out", from)
	case !atRest(state, from):
		return fmt.Errorf("connector %s is not STOPPED, so its offsets may still move; stop it, and wait for that state", from)
	case len(offsetsFor(ledger, wanted...)) == 0:
		return fmt.Errorf("connector %s has no offsets for these topics: it never read them, its offsets were reset, or the topics were created again. "+
			"Choose another start.from", from)
	}
	return nil
}

// canTakeOver reports whether a feed can go on from the connector that start.from names.
func canTakeOver(state *coordinator.State, config *connectors.Config, f wantedFeed) bool {
	for p := range state.Ledgers[config.Name].Holders() {
		if p.Topic == f.Topic {
			return false
		}
	}
	return atRest(state, config.StartConnector) && len(offsetsFor(state.Ledgers[config.StartConnector], f)) > 0
}

// checkInherited makes sure that the offsets to be taken over are not out of a backup. Only the other
// connector's group can show that, and the new connector's tasks read their own.
func (w *Worker) checkInherited(ctx context.Context, state *coordinator.State, config *connectors.Config, feeds []wantedFeed) error {
	from := config.StartConnector
	ledger, options := state.Ledgers[from], config.Kafka
	switch {
	case state.Connectors[from].Target != "" && w.locals.get(state, from).err == nil:
		options = w.locals.get(state, from).config.Kafka
	case ledger.GroupCommits != nil:
		options.Group = ledger.GroupCommits.Group
	default:
		return nil
	}
	offsets := map[topic.Partition]int64{}
	for p, at := range offsetsFor(ledger, feeds...) {
		offsets[p] = at.Offset
	}
	ctx, cancel := context.WithTimeout(ctx, locateTime)
	defer cancel()
	client := kafka.Open(options)
	defer client.Close()
	commits, err := client.Commits(ctx, slices.Collect(maps.Keys(offsets)))
	if err != nil {
		return fmt.Errorf("cannot check the offsets of connector %s against its group: %w", from, err)
	}
	runs, err := w.cluster.Runs(ctx, from)
	if err != nil {
		return err
	}
	me := kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets}
	group := kafka.Group{Name: options.Group, Commits: task.UnknownCommits(commits, me.Cluster, ledger, runs)}
	if group.Check(me, offsets) != nil {
		return fault.Setupf("the offsets of connector %s may be out of date, since group %s has commits that etcd does not know: "+
			"etcd was restored from a backup, or someone else has loaded meanwhile. See what the table holds, set the offsets of %[1]s "+
			"to where loading should go on, and try again. If it is deleted, first create it again as STOPPED", from, options.Group)
	}
	return nil
}

// takeOver ends the other connector's feeds in the write that copies its offsets. If it is resumed
// or created again, those topics are new to it, and are refused.
func (a *admission) takeOver(state *coordinator.State, theirs coordinator.Feeds, fresh []wantedFeed) {
	from := a.config.StartConnector
	taken := slices.DeleteFunc(slices.Clone(fresh), func(f wantedFeed) bool { return !a.takenOver[f.Topic] })
	ended := map[string]bool{}
	for _, f := range taken {
		for i, other := range theirs[f.Topic] {
			if overlaps(state.Ledgers[from], other, f) {
				ended[f.Topic] = ended[f.Topic] || !other.Past
				theirs[f.Topic][i].Past = true
				theirs[f.Topic][i].TakenBy = a.config.Name
			}
		}
	}
	a.update.Feeds[from] = theirs
	a.copyOffsets(state, taken)
	a.update.Ledgers[from] = func(ledger *coordinator.Ledger) {
		ledger.Active = slices.DeleteFunc(ledger.Active, func(p topic.Partition) bool { return ended[p.Topic] })
	}
}

// copyOffsets gives the connector the offsets of the one that start.from names. They replace its own
// only in the topics that it takes over.
func (a *admission) copyOffsets(state *coordinator.State, feeds []wantedFeed) {
	name, theirs := a.config.Name, state.Ledgers[a.config.StartConnector]
	offsets := offsetsFor(theirs, feeds...)
	if a.update.Ledgers == nil {
		a.update.Ledgers = map[string]func(*coordinator.Ledger){}
	}
	a.update.Relies = []string{a.config.StartConnector}
	a.update.Ledgers[name] = func(ledger *coordinator.Ledger) {
		ledger.TrackGroupCommits(a.config.Kafka.Group)
		lacking := ledger.Lacks(offsets.Partitions())
		// In a shared group, a higher count would look like a change that etcd has lost.
		ledger.Resets = max(ledger.Resets, theirs.Resets)
		if len(lacking) < len(offsets) && len(a.takenOver) > 0 {
			ledger.Resets++
		}
		for p, at := range offsets {
			if lacking.Has(p) || a.takenOver[p.Topic] {
				ledger.Start(p, at)
			}
		}
	}
}

// inheritedOffsets returns where start.from=connector:NAME puts partitions whose offsets were reset.
func inheritedOffsets(state *coordinator.State, from string, partitions []topic.Partition, topicIDs map[string]string) (map[topic.Partition]int64, error) {
	ledger := state.Ledgers[from]
	holders := ledger.Holders()
	offsets := map[topic.Partition]int64{}
	for _, p := range partitions {
		if _, held := holders[p]; held {
			return nil, fault.Setupf("start.from names connector %s, which is loading %s; stop it, or change start.from", from, p)
		}
		if at, ok := ledger.Parked[p]; ok && at.TopicID == topicIDs[p.Topic] {
			offsets[p] = at.Offset
		}
	}
	return offsets, nil
}

// inheritEpochs ties each inherited offset to the log as the other connector read it, so that a
// truncation since then is noticed.
func inheritEpochs(positions, inherited coordinator.Checkpoints) {
	for p, theirs := range inherited {
		if at, ok := positions[p]; ok && at.Offset == theirs.Offset && at.TopicID == theirs.TopicID && theirs.Epoch != -1 {
			at.Epoch = theirs.Epoch
			positions[p] = at
		}
	}
}
