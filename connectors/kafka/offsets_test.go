package kafka

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestOffsets(t *testing.T) {
	t.Parallel()
	for _, cluster := range []*kafkatest.Cluster{kafkatest.Shared(t), kafkatest.NewFake(t, 3).Cluster} {
		parts := kafkatest.Partitions(cluster.Topic(t, 2), 2)
		now := time.Now().UnixMilli()
		for i := range int64(4) {
			cluster.SendRecords(t, &kgo.Record{Topic: parts[0].Topic, Timestamp: time.UnixMilli(now + 10*i)})
		}
		testbed.Must(t, cluster.DeleteRecords(t.Context(), parts[0].Topic, 0, 1))
		client := open(t, cluster)
		for at, want := range map[int64]int64{Earliest: 1, Latest: 4, 0: 1, now + 15: 2, now + 20: 2, now + 31: 4} {
			got, err := client.Offsets(t.Context(), parts, at)
			if want := (map[topic.Partition]int64{parts[0]: want, parts[1]: 0}); err != nil || !maps.Equal(got, want) {
				t.Errorf("at %d: got %v, %v; want %v", at, got, err, want)
			}
		}
	}
}

func TestOffsetsOfAMissingPartition(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	got, err := open(t, cluster).Offsets(t.Context(), kafkatest.Partitions(cluster.Topic(t, 1), 2), Latest)
	kafkatest.ExpectFault(t, err, fault.Setup, "partition 1", "has 1 partitions")
	if len(got) != 1 {
		t.Errorf("found %v", got)
	}
}

func TestTopicsCreatesNone(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1, kfake.AllowAutoTopicCreation(), kfake.ClusterID("ours"))
	name := fake.Topic(t, 3)
	dead, err := testbed.FreeAddr()
	testbed.Must(t, err)
	client := openWith(t, Options{Brokers: []string{dead, fake.Addrs[0]}})
	for _, names := range [][]string{{"missing", name}, nil} {
		got, err := client.Topics(t.Context(), names)
		if err != nil || len(got) != 1 || got[0].ID == "" || !slices.Equal(got, []Topic{{name, got[0].ID, 3}}) {
			t.Errorf("topics %q: got %v, %v", names, got, err)
		}
	}
	if got, err := client.Topics(t.Context(), []string{}); len(got) > 0 || err != nil {
		t.Errorf("no names: got %v, %v", got, err)
	}
	if id, err := client.ClusterID(t.Context()); id != "ours" || err != nil {
		t.Errorf("cluster id %q, %v", id, err)
	}
}
