package kafka

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

const (
	stopMembers = "Stop the consumers that use it; one that has stopped can linger for a minute. " +
		"Only if they feed another table, give this connector another kafka.group, where it starts by start.from"
	// SetOffsets tells an operator what to do when the group does not show where loading should continue.
	SetOffsets = "stop this connector, resolve any batch that it has pending, " +
		"set its offsets to where loading should go on, and resume it"
)

// CommitMetadata is the metadata of a commit to the consumer group.
type CommitMetadata struct {
	// Cluster identifies the Millrace cluster.
	Cluster string `json:"millrace"`
	// Resets counts the times that the connector's offsets were changed by hand.
	Resets int `json:"resets"`
	// Final says that the connector stopped cleanly, so that nothing was loaded past the commit.
	Final bool `json:"final"`
	// Task, Run and Write name the last write of a journal before the commit. Only a task sets them.
	Task  int    `json:"task,omitempty"`
	Run   string `json:"run,omitempty"`
	Write int64  `json:"write,omitempty"`
}

func (m CommitMetadata) encode() string {
	text, _ := json.Marshal(m)
	return string(text)
}

// parseCommitMetadata returns the zero CommitMetadata for another tool's metadata.
func parseCommitMetadata(metadata string) CommitMetadata {
	var m CommitMetadata
	if json.Unmarshal([]byte(metadata), &m) != nil || m.Cluster == "" {
		return CommitMetadata{}
	}
	return m
}

// Commit is a group's offset for one partition. Another tool's has the zero CommitMetadata.
type Commit struct {
	Offset   int64
	Metadata CommitMetadata
}

// superseded reports whether we made the commit before our latest reset.
func (c Commit) superseded(me CommitMetadata) bool {
	return c.Metadata.Cluster == me.Cluster && c.Metadata.Resets < me.Resets
}

// running reports whether a Millrace cluster made the commit and may have loaded more since.
func (c Commit) running() bool { return c.Metadata.Cluster != "" && !c.Metadata.Final }

// Group is a consumer group at one moment.
type Group struct {
	Name string
	// Members describes each live consumer. Millrace never joins, so none of them is ours.
	Members []string
	Commits map[topic.Partition]Commit
}

// Start returns the offsets that a connector without any takes from the group, or why it must wait.
func (g Group) Start(me CommitMetadata) (map[topic.Partition]int64, error) {
	if err := g.checkAlone(me); err != nil {
		return nil, err
	}
	offsets := map[topic.Partition]int64{}
	for _, p := range g.partitions() {
		commit := g.Commits[p]
		if commit.superseded(me) {
			continue
		}
		if commit.running() {
			return nil, fault.Setupf("this connector has no offsets, but it had loaded %s up to offset %d or further, "+
				"says group %s. Was etcd restored from a backup? See what the table holds, then %s",
				p, commit.Offset, g.Name, SetOffsets)
		}
		offsets[p] = commit.Offset
	}
	return offsets, nil
}

// Check returns an error if the group shows that a connector must not load from its offsets in etcd, which are ours.
// The caller must first remove the commits that etcd has a record of. It must also read the group before the offsets,
// or a commit that is made in between looks like someone else's.
func (g Group) Check(me CommitMetadata, ours map[topic.Partition]int64) error {
	if err := g.checkAlone(me); err != nil {
		return err
	}
	for _, p := range g.partitions() {
		commit := g.Commits[p]
		if commit.Metadata.Cluster == me.Cluster && commit.Metadata.Resets > me.Resets {
			return fault.Setupf("group %s knows of a change to this connector's offsets that etcd does not. "+
				"Was etcd restored from a backup? See what the table holds, then %s", g.Name, SetOffsets)
		}
		if commit.Metadata.Run != "" {
			return fault.Setupf("group %s has a commit at offset %d of %s from a run of this connector "+
				"that etcd does not know: "+
				"a worker on a copy of this data folder or etcd loads it, etcd was restored from a backup, "+
				"or another connector has the same kafka.group. "+
				"If a copy runs, leave the connector to it. Otherwise see what the table holds, then %s",
				g.Name, commit.Offset, p, SetOffsets)
		}
		if offset, ok := ours[p]; ok && commit.Offset > offset {
			return fault.Setupf("group %s is at offset %d of %s, ahead of this connector's %d: "+
				"etcd was restored from a backup, or another tool loaded meanwhile. See what the table holds, then %s",
				g.Name, commit.Offset, p, offset, SetOffsets)
		}
	}
	return nil
}

// checkAlone returns an error if a consumer or another Millrace cluster is using the group.
func (g Group) checkAlone(me CommitMetadata) error {
	if len(g.Members) > 0 {
		return fault.Setupf("group %s has live members, such as %s. %s",
			g.Name, strings.Join(g.Members[:min(3, len(g.Members))], ", "), stopMembers)
	}
	for _, p := range g.partitions() {
		if commit := g.Commits[p]; commit.running() && commit.Metadata.Cluster != me.Cluster {
			return fault.Setupf("another Millrace cluster, %q, loads %s with group %s. "+
				"Stop the connector there, or if it feeds another table give this one another kafka.group. "+
				"If that cluster is gone, see what the table holds, then %s", commit.Metadata.Cluster, p, g.Name, SetOffsets)
		}
	}
	return nil
}

// partitions returns the partitions in order, so that the same group always gives the same error message.
func (g Group) partitions() []topic.Partition {
	return slices.SortedFunc(maps.Keys(g.Commits), topic.Partition.Compare)
}
