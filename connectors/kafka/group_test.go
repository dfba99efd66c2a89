package kafka

import (
	"maps"
	"testing"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestCommitMetadataFormat(t *testing.T) {
	const golden = `{"millrace":"c1","resets":2,"final":true}`
	metadata := CommitMetadata{Cluster: "c1", Resets: 2, Final: true}
	if metadata.encode() != golden || parseCommitMetadata(golden) != metadata {
		t.Errorf("encoded %s, parsed %+v", metadata.encode(), parseCommitMetadata(golden))
	}
	for _, foreign := range []string{"", "member-1", `{"final":true}`, `{"millrace":7}`, "null"} {
		if got := parseCommitMetadata(foreign); got != (CommitMetadata{}) {
			t.Errorf("%q parsed as %+v", foreign, got)
		}
	}
}

func TestGroupRules(t *testing.T) {
	const ours, takes, ignores = 10, "takes", "ignores"
	p, me := topic.Partition{Topic: "t"}, CommitMetadata{Cluster: "us", Resets: 1}
	const otherCluster = "another Millrace cluster"
	running := func(cluster string, resets int) CommitMetadata {
		return CommitMetadata{Cluster: cluster, Resets: resets}
	}
	stopped := func(cluster string, resets int) CommitMetadata {
		return CommitMetadata{Cluster: cluster, Resets: resets, Final: true}
	}
	unknownRun := CommitMetadata{Cluster: "us", Resets: 1, Run: "R", Write: 1}
	for name, c := range map[string]struct {
		commit       Commit
		members      []string
		start, check string
	}{
		"live members":              {Commit{10, CommitMetadata{}}, []string{"old-sink"}, "old-sink", "old-sink"},
		"another tool, behind":      {Commit{5, CommitMetadata{}}, nil, takes, ""},
		"another tool, ahead":       {Commit{11, CommitMetadata{}}, nil, takes, "ahead"},
		"another cluster, running":  {Commit{5, running("them", 1)}, nil, otherCluster, otherCluster},
		"another cluster, stopped":  {Commit{10, stopped("them", 5)}, nil, takes, ""},
		"another cluster, ahead":    {Commit{11, stopped("them", 0)}, nil, takes, "ahead"},
		"ours, running":             {Commit{10, running("us", 1)}, nil, "backup", ""},
		"ours, stopped":             {Commit{10, stopped("us", 1)}, nil, takes, ""},
		"ours, ahead":               {Commit{11, stopped("us", 1)}, nil, takes, "backup"},
		"ours, of an earlier reset": {Commit{99, running("us", 0)}, nil, ignores, "ahead"},
		"a copy of ours":            {Commit{10, unknownRun}, nil, "backup", "copy"},
		"ours, of a later reset":    {Commit{0, running("us", 2)}, nil, "backup", "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			group := Group{Name: "g", Members: c.members, Commits: map[topic.Partition]Commit{p: c.commit}}
			offsets, err := group.Start(me)
			if want, ok := map[string]map[topic.Partition]int64{takes: {p: c.commit.Offset}, ignores: {}}[c.start]; !ok {
				kafkatest.ExpectFault(t, err, fault.Setup, c.start)
			} else if err != nil || !maps.Equal(offsets, want) {
				t.Errorf("starts at %v, %v; want %v", offsets, err, want)
			}
			if err := group.Check(me, map[topic.Partition]int64{p: ours}); c.check == "" {
				testbed.Must(t, err)
			} else {
				kafkatest.ExpectFault(t, err, fault.Setup, c.check)
			}
		})
	}
}
