package kafka

import (
	"maps"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestStampFormat(t *testing.T) {
	const golden = `{"millrace":"c1","resets":2,"final":true}`
	stamp := CommitMetadata{Cluster: "c1", Resets: 2, Final: true}
	if stamp.encode() != golden || parseStamp(golden) != stamp {
		t.Errorf("encoded %s, parsed %+v", stamp.encode(), parseStamp(golden))
	}
	for _, foreign := range []string{"", "member-1", `{"final":true}`, `{"millrace":7}`, "null"} {
		if got := parseStamp(foreign); got != (CommitMetadata{}) {
			t.Errorf("%q parsed as %+v", foreign, got)
		}
	}
}

func TestGroupRules(t *testing.T) {
	const ours, takes, ignores = 10, "takes", "ignores"
	p, me := topic.Partition{Topic: "t"}, CommitMetadata{Cluster: "us", Resets: 1}
	for name, c := range map[string]struct {
		commit       Commit
		members      []string
		start, check string
	}{
		"live members":              {Commit{10, CommitMetadata{}}, []string{"old-sink"}, "old-sink", "old-sink"},
		"another tool, behind":      {Commit{5, CommitMetadata{}}, nil, takes, ""},
		"another tool, ahead":       {Commit{11, CommitMetadata{}}, nil, takes, "ahead"},
		"another cluster, running":  {Commit{5, CommitMetadata{Cluster: "them", Resets: 1}}, nil, "another Millrace cluster", "another Millrace cluster"},
		"another cluster, stopped":  {Commit{10, CommitMetadata{Cluster: "them", Resets: 5, Final: true}}, nil, takes, ""},
		"another cluster, ahead":    {Commit{11, CommitMetadata{Cluster: "them", Resets: 0, Final: true}}, nil, takes, "ahead"},
		"ours, running":             {Commit{10, CommitMetadata{Cluster: "us", Resets: 1}}, nil, "backup", ""},
		"ours, stopped":             {Commit{10, CommitMetadata{Cluster: "us", Resets: 1, Final: true}}, nil, takes, ""},
		"ours, ahead":               {Commit{11, CommitMetadata{Cluster: "us", Resets: 1, Final: true}}, nil, takes, "backup"},
		"ours, of an earlier reset": {Commit{99, CommitMetadata{Cluster: "us", Resets: 0}}, nil, ignores, "ahead"},
		"a copy of ours":            {Commit{10, CommitMetadata{Cluster: "us", Resets: 1, Run: "R", Write: 1}}, nil, "backup", "copy"},
		"ours, of a later reset":    {Commit{0, CommitMetadata{Cluster: "us", Resets: 2}}, nil, "backup", "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			group := Group{Name: "g", Members: c.members, Commits: map[topic.Partition]Commit{p: c.commit}}
			offsets, err := group.Start(me)
			if want, ok := map[string]map[topic.Partition]int64{takes: {p: c.commit.Offset}, ignores: {}}[c.start]; !ok {
				expectFault(t, err, fault.Setup, c.start)
			} else if err != nil || !maps.Equal(offsets, want) {
				t.Errorf("starts at %v, %v; want %v", offsets, err, want)
			}
			if err := group.Check(me, map[topic.Partition]int64{p: ours}); c.check == "" {
				testbed.Must(t, err)
			} else {
				expectFault(t, err, fault.Setup, c.check)
			}
		})
	}
}

func TestMirror(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := partitionsOf(cluster.Topic(t, 3), 3)
	client, stamp := open(t, cluster), CommitMetadata{Cluster: "us", Resets: 3}
	expect := func(want map[topic.Partition]Commit) {
		t.Helper()
		if group, err := client.Group(t.Context(), parts); err != nil || len(group.Members) > 0 || !maps.Equal(group.Commits, want) {
			t.Errorf("got %+v, %v; want %v", group, err, want)
		}
	}
	expect(nil)
	testbed.Must(t, client.ForgetOffsets(t.Context(), parts))
	testbed.Must(t, client.CommitOffsets(t.Context(), map[topic.Partition]int64{parts[0]: 7, parts[1]: 0, {Topic: "deleted"}: 1}, stamp))
	expect(map[topic.Partition]Commit{parts[0]: {7, stamp}, parts[1]: {0, stamp}})

	// Lag tools list the groups, and then ask for all of a group's offsets.
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(t.Context(), cluster.Client)
	testbed.Must(t, err)
	seen := map[topic.Partition]int64{}
	for _, group := range listed.Groups {
		if group.Group != client.options.Group {
			continue
		}
		fetched, err := (&kmsg.OffsetFetchRequest{Group: group.Group}).RequestWith(t.Context(), cluster.Client)
		testbed.Must(t, err)
		for _, topicInfo := range fetched.Topics {
			for _, p := range topicInfo.Partitions {
				seen[topic.Partition{Topic: topicInfo.Topic, Number: p.Partition}] = p.Offset
			}
		}
	}
	if seen[parts[0]] != 7 {
		t.Errorf("another client sees %v", seen)
	}

	testbed.Must(t, client.ForgetOffsets(t.Context(), parts[:1]))
	expect(map[topic.Partition]Commit{parts[1]: {0, stamp}})
}

func TestCoordinatorIsAskedForOnlyWhenItMoves(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 3)
	parts := partitionsOf(fake.Topic(t, 1), 1)
	client := open(t, fake.Cluster)
	var asked atomic.Int64
	fake.Hooks.ControlKey(int16(kmsg.FindCoordinator), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		asked.Add(1)
		return nil, nil, false
	})
	for moves := range int64(3) {
		for was := fake.Hooks.CoordinatorFor(client.options.Group); fake.Hooks.CoordinatorFor(client.options.Group) == was; {
			fake.Hooks.RehashCoordinators()
		}
		testbed.Must(t, client.CommitOffsets(t.Context(), map[topic.Partition]int64{parts[0]: moves}, CommitMetadata{Cluster: "ours"}))
		group, err := client.Group(t.Context(), parts)
		if commit, ok := group.Commits[parts[0]]; err != nil || !ok || commit.Offset != moves || asked.Load() != moves+1 {
			t.Fatalf("after %d moves and %d questions: %v, %v", moves, asked.Load(), group.Commits, err)
		}
	}
}

func TestMovingInFromAnotherConsumer(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]kgo.Opt{"classic": nil, "consumer protocol": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			cluster := kafkatest.Shared(t)
			parts := partitionsOf(cluster.Topic(t, 1), 1)
			cluster.Send(t, parts[0].Topic, 0, "a", "b")
			client, me := open(t, cluster), CommitMetadata{Cluster: "us"}
			old := cluster.NewClient(t, append(options, kgo.ConsumerGroup(client.options.Group), kgo.ConsumeTopics(parts[0].Topic))...)
			testbed.Must(t, old.CommitRecords(t.Context(), old.PollRecords(t.Context(), 1).Records()...))

			group, err := client.Group(t.Context(), parts)
			testbed.Must(t, err)
			_, err = group.Start(me)
			expectFault(t, err, fault.Setup, "live members")
			if options == nil { // kfake refuses a commit to the other kind of group with another code than Kafka.
				expectFault(t, client.CommitOffsets(t.Context(), map[topic.Partition]int64{parts[0]: 2}, me), fault.Setup, "live members")
			}

			testbed.Must(t, old.LeaveGroupContext(t.Context()))
			group, err = client.Group(t.Context(), parts)
			testbed.Must(t, err)
			if offsets, err := group.Start(me); err != nil || offsets[parts[0]] != 1 {
				t.Errorf("starts at %v, %v", offsets, err)
			}
			testbed.Must(t, client.CommitOffsets(t.Context(), map[topic.Partition]int64{parts[0]: 2}, me))
		})
	}
}
