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

func TestCommitAndForgetOffsets(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	parts := kafkatest.Partitions(cluster.Topic(t, 3), 3)
	client, metadata := open(t, cluster), CommitMetadata{Cluster: "us", Resets: 3}
	expect := func(want map[topic.Partition]Commit) {
		t.Helper()
		group, err := client.Group(t.Context(), parts)
		if err != nil || len(group.Members) > 0 || !maps.Equal(group.Commits, want) {
			t.Errorf("got %+v, %v; want %v", group, err, want)
		}
	}
	expect(nil)
	testbed.Must(t, client.ForgetOffsets(t.Context(), parts))
	offsets := map[topic.Partition]int64{parts[0]: 7, parts[1]: 0, {Topic: "deleted"}: 1}
	testbed.Must(t, client.CommitOffsets(t.Context(), offsets, metadata))
	expect(map[topic.Partition]Commit{parts[0]: {7, metadata}, parts[1]: {0, metadata}})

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
	expect(map[topic.Partition]Commit{parts[1]: {0, metadata}})
}

func TestCoordinatorIsLookedUpOnlyWhenItMoves(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 3)
	parts := kafkatest.Partitions(fake.Topic(t, 1), 1)
	client := open(t, fake.Cluster)
	var lookups atomic.Int64
	fake.Hooks.ControlKey(int16(kmsg.FindCoordinator), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		lookups.Add(1)
		return nil, nil, false
	})
	for moves := range int64(3) {
		for was := fake.Hooks.CoordinatorFor(client.options.Group); fake.Hooks.CoordinatorFor(client.options.Group) == was; {
			fake.Hooks.RehashCoordinators()
		}
		offsets := map[topic.Partition]int64{parts[0]: moves}
		testbed.Must(t, client.CommitOffsets(t.Context(), offsets, CommitMetadata{Cluster: "ours"}))
		group, err := client.Group(t.Context(), parts)
		if commit, ok := group.Commits[parts[0]]; err != nil || !ok || commit.Offset != moves || lookups.Load() != moves+1 {
			t.Fatalf("after %d moves and %d lookups: %v, %v", moves, lookups.Load(), group.Commits, err)
		}
	}
}

func TestMovingInFromAnotherConsumer(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]kgo.Opt{"classic": nil, "consumer protocol": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			cluster := kafkatest.Shared(t)
			parts := kafkatest.Partitions(cluster.Topic(t, 1), 1)
			cluster.Send(t, parts[0].Topic, 0, "a", "b")
			client, me := open(t, cluster), CommitMetadata{Cluster: "us"}
			options = append(options, kgo.ConsumerGroup(client.options.Group), kgo.ConsumeTopics(parts[0].Topic))
			old := cluster.NewClient(t, options...)
			testbed.Must(t, old.CommitRecords(t.Context(), old.PollRecords(t.Context(), 1).Records()...))

			group, err := client.Group(t.Context(), parts)
			testbed.Must(t, err)
			_, err = group.Start(me)
			kafkatest.ExpectFault(t, err, fault.Setup, "live members")
			if options == nil { // kfake refuses a commit to the other kind of group with another code than Kafka.
				kafkatest.ExpectFault(t, client.CommitOffsets(t.Context(), map[topic.Partition]int64{parts[0]: 2}, me), fault.Setup,
					"live members")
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
