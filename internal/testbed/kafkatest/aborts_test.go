package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"millrace/internal/testbed"
)

func TestAFullResponseListsItsAbortedTransactions(t *testing.T) {
	t.Parallel()
	fake := NewFake(t, 1)
	topic := fake.Topic(t, 1)
	producer := fake.NewClient(t, kgo.TransactionalID("aborts"))
	testbed.Must(t, producer.BeginTransaction())
	testbed.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
	testbed.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))

	byName := kversion.Stable()
	byName.SetMaxKeyVersion(kmsg.Fetch.Int16(), 11)
	for _, when := range []string{"before a restart", "after a restart"} {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.PartitionMaxBytes = 1 << 20
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel = 1
		request.MaxBytes = 1
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(t.Context(), fake.NewClient(t, kgo.MaxVersions(byName)))
		testbed.Must(t, err)
		if aborted := response.Topics[0].Partitions[0].AbortedTransactions; len(aborted) != 1 {
			t.Errorf("%s, the aborted transactions are %v", when, aborted)
		}
		testbed.Must(t, fake.Restart())
	}
}
